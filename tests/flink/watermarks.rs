use corepost::stream::watermark::Valve;

use crate::trace::{Player, number, replay};

#[test]
fn watermarks_match() {
    replay::<Option<Valve>>("watermarks");
}

impl Player for Option<Valve> {
    fn play(&mut self, words: &[&str]) -> Vec<String> {
        let merged = match (words, &mut *self) {
            (["channels", count], None) => {
                *self = Some(Valve::new(number(count)));
                return Vec::new();
            }
            (["watermark", channel, time], Some(valve)) => {
                valve.watermark(number(channel), number(time))
            }
            (["idle", channel], Some(valve)) => valve.idle(number(channel)),
            (["active", channel], Some(valve)) => valve.active(number(channel)),
            _ => panic!("unknown line"),
        };
        let emitted = [
            merged.became_active.then(|| "active".to_owned()),
            merged.watermark.map(|time| time.to_string()),
            merged.became_idle.then(|| "idle".to_owned()),
        ];
        emitted.into_iter().flatten().collect()
    }
}
