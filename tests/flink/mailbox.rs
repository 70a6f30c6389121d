use std::collections::{HashMap, VecDeque};
use std::sync::mpsc;

use corepost::Result;
use corepost::mailbox::{Context, Mailbox, MailboxOptions, NORMAL, Priority, Sender, URGENT};

use crate::trace::{Player, number, replay};

#[test]
fn mailbox_matches() {
    replay::<Loop>("mailbox");
}

/// Flink's priorities start at -1, and floors at 0.
fn floor(priority: &str) -> u16 {
    (number::<i16>(priority) + 1).try_into().unwrap()
}

struct Mail {
    class: usize,
    floor: u16,
    actions: Vec<String>,
}

/// Goes with a mail, and reports it if it is released without having run.
struct Receipt {
    id: Option<String>,
    unrun: mpsc::Sender<String>,
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            // A case may end with mail queued, and then nobody listens.
            let _ = self.unrun.send(id);
        }
    }
}

/// The state that the mailbox's thread owns.
struct Script {
    sender: Sender<Self>,
    mails: HashMap<String, Mail>,
    steps: VecDeque<Vec<String>>,
    log: Vec<String>,
    unrun: mpsc::Sender<String>,
}

impl Script {
    fn sender(&self, class: usize, floor: u16) -> Sender<Self> {
        self.sender.with_class(class).unwrap().with_floor(floor)
    }

    fn post(&self, id: &str) -> bool {
        let Mail { class, floor, .. } = self.mails[id];
        let mut receipt = Receipt { id: Some(id.to_owned()), unrun: self.unrun.clone() };
        let mail = move |script: &mut Self, cx: &mut Context<Self>| {
            let id = receipt.id.take().unwrap();
            let actions = script.mails[&id].actions.clone();
            script.perform(id, &actions, cx)
        };
        self.sender(class, floor).try_post(mail).is_ok()
    }

    /// Flink's control mails are urgent, of top priority, and dropped unless the mailbox is open.
    fn post_control(&self, control: fn(&mut Context<Self>)) {
        let mail = move |_: &mut Self, cx: &mut Context<Self>| control(cx);
        let _ = self.sender(URGENT, u16::MAX).try_post(mail);
    }

    fn default_action(&mut self, cx: &mut Context<Self>) -> Result<()> {
        let actions = self.steps.pop_front().expect("out of steps");
        self.perform("d".to_owned(), &actions, cx)
    }

    fn perform(&mut self, entry: String, actions: &[String], cx: &mut Context<Self>) -> Result<()> {
        self.log.push(entry);
        for action in actions {
            match action.split_once(':').unwrap_or((action, "")) {
                ("post", id) => {
                    if !self.post(id) {
                        self.log.push(format!("refused:{id}"));
                    }
                }
                ("try", priority) => {
                    let ran = cx.try_yield(self, floor(priority))?;
                    self.log.push(if ran { "yes" } else { "no" }.to_owned());
                }
                ("suspend", _) => cx.suspend(),
                ("resume", _) => cx.resume(),
                ("finish", _) => self.post_control(|cx| cx.finish()),
                ("pause", _) => self.post_control(|cx| cx.pause()),
                ("quiesce", _) => cx.control().quiesce(),
                _ => panic!("unknown action"),
            }
        }
        Ok(())
    }
}

struct Loop {
    mailbox: Mailbox<Script>,
    script: Script,
    unrun: mpsc::Receiver<String>,
}

impl Default for Loop {
    fn default() -> Self {
        let options = MailboxOptions::default().capacities([32, 32]).priority(Priority::Strict);
        let mailbox = Mailbox::new(&options).unwrap();
        let (report, unrun) = mpsc::channel();
        let script = Script {
            sender: mailbox.sender(),
            mails: HashMap::new(),
            steps: VecDeque::new(),
            log: Vec::new(),
            unrun: report,
        };
        Self { mailbox, script, unrun }
    }
}

impl Player for Loop {
    fn play(&mut self, words: &[&str]) -> Vec<String> {
        let Self { mailbox, script, unrun } = self;
        let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        match *words {
            ["mail", id, priority, option, ref actions @ ..] => {
                let class = if option == "urgent" { URGENT } else { NORMAL };
                let floor = if option == "deferrable" { 0 } else { floor(priority) };
                script.mails.insert(id.to_owned(), Mail { class, floor, actions: owned(actions) });
            }
            ["step", ref actions @ ..] => script.steps.push_back(owned(actions)),
            ["post", id] => return owned(&[if script.post(id) { "ok" } else { "refused" }]),
            ["run"] => drop(mailbox.run_with(script, Script::default_action).unwrap()),
            ["quiesce"] => mailbox.control().quiesce(),
            ["drain"] => mailbox.drain(script).unwrap(),
            ["close"] => {
                unrun.try_iter().for_each(drop); // the mails that were refused
                mailbox.close().unwrap();
                return unrun.try_iter().collect();
            }
            _ => panic!("unknown line"),
        }
        std::mem::take(&mut script.log)
    }
}
