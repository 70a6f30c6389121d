//! A chain with every kind of state, window and join goes on from a checkpoint that a release wrote.

use std::sync::mpsc;
use std::time::Duration;

use corepost::Result;
use corepost::stream::checkpoint::Checkpoint;
use corepost::stream::*;

/// What [`interrupted`] gave when this file was built at commit a25b17f. Never rewrite it.
const RELEASED: &[u8] = include_bytes!("every-state-0.1.0.checkpoint");

/// A key and a value.
type Pair = (u32, i64);
/// A stage, and the timestamp, key and value of what it has emitted.
type Row = (&'static str, i64, u32, i64);

const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

struct States {
    value: ValueState<u32, i64>,
    list: ListState<u32, i64>,
    map: MapState<u32, String, i64>,
    mortal: ValueState<u32, String>,
}

impl KeyedOperator for States {
    type Key = u32;
    type In = Pair;
    type Out = Pair;

    fn states(&mut self) -> Vec<&mut dyn KeyedState<u32>> {
        vec![&mut self.value, &mut self.list, &mut self.map, &mut self.mortal]
    }

    fn process(&mut self, it: Pair, key: &CurrentKey<u32>, out: &mut Output<Pair>) -> Result<()> {
        *self.value.get_or_insert_with(key, || 0)? += it.1;
        self.list.push(key, it.1)?;
        self.map.insert(key, (it.1 % 4).to_string(), it.1)?;
        self.mortal.get_or_insert_with(key, String::new)?.push('x');
        key.register_timer(TimeDomain::Event, out.meta().timestamp + 9, out).map(drop)
    }

    fn on_timer(
        &mut self,
        _: TimeDomain,
        _: i64,
        key: &CurrentKey<u32>,
        out: &mut Output<Pair>,
    ) -> Result<()> {
        let list = self.list.iter(key).fold(0, |all, it| (all * 3 + it) % 1009);
        let map = self.map.iter(key).map(|it| it.1).sum::<i64>();
        let length = self.mortal.get(key).unwrap().len() as i64;
        out.emit((**key, self.value.get(key).unwrap() + list + map + length))
    }
}

fn noted<P: Prefix<Out = Pair>>(
    chain: Chain<P>,
    stage: &'static str,
    rows: &mpsc::Sender<Row>,
) -> Chain<impl Prefix<Out = Pair> + use<P>> {
    let rows = rows.clone();
    chain.process::<Pair, _>(move |it, out| {
        rows.send((stage, out.meta().timestamp, it.0, it.1)).unwrap();
        out.emit(it)
    })
}

fn summed<P: Prefix<Out = Pair>>(
    chain: Chain<P>,
    name: &'static str,
    windows: Windows,
    rows: &mpsc::Sender<Row>,
) -> Chain<impl Prefix<Out = Pair> + use<P>> {
    let sum = fold(0, |all: &mut i64, it: Pair| *all += it.1, |all, later| *all += later);
    let emit = |&key: &u32, _, &all: &i64, out: &mut Output<Pair>| out.emit((key, all));
    noted(chain.keyed(|it| it.0).window(name, windows, sum, emit), name, rows)
}

fn start(saved: Option<&[u8]>) -> Result<(HostedTask, mpsc::Receiver<Row>)> {
    let (rows, seen) = mpsc::channel();
    let states = States {
        value: ValueState::new("value"),
        list: ListState::new("list"),
        map: MapState::new("map"),
        mortal: ValueState::new("mortal").time_to_live(Duration::from_secs(1 << 33)),
    };
    let chain = Chain::input::<Pair>().keyed(|it| it.0).keyed_operator("states", states);
    let chain = noted(chain, "states", &rows)
        .map(|it| if it.1 % 2 == 0 { Either::First(it) } else { Either::Second(it) })
        .keyed(|(Either::First(it) | Either::Second(it)): &Either<Pair, Pair>| it.0)
        .interval_join("join", -12..=12, |a: &Pair, b: &Pair, out: &mut Output<Pair>| {
            out.emit((a.0, a.1 - b.1))
        });
    let chain = noted(chain, "join", &rows).keyed(|it| it.0.to_string()).window(
        "lists",
        Windows::tumbling(ms(7)).offset(2).allowed_lateness(ms(10)),
        Collect,
        |_, _, all: &Vec<Pair>, out: &mut Output<Pair>| {
            out.emit((all[0].0, all.iter().fold(0, |all, it| (all * 3 + it.1) % 1009)))
        },
    );
    let chain =
        summed(noted(chain, "lists", &rows), "sliding", Windows::sliding(ms(20), ms(3)), &rows);
    let chain = summed(chain, "sessions", Windows::sessions(ms(5)), &rows);
    let mut task = chain.build()?;
    saved.map_or(Ok(()), |saved| task.restore(Checkpoint::from_bytes(saved)?))?;
    Ok((task.start()?, seen))
}

fn play(task: &mut HostedTask, times: std::ops::Range<i64>) -> Result<()> {
    times.into_iter().try_for_each(|time| {
        task.push::<Pair>((time as u32 % 3, time), Meta::NONE.at(time + time * 7 % 5))?;
        task.watermark(time - 1)
    })
}

fn interrupted() -> Result<Vec<u8>> {
    let (mut task, _seen) = start(None)?;
    play(&mut task, 0..50)?;
    Ok(task.snapshot(1)?.wait(Duration::MAX)?.to_bytes())
}

fn rest((mut task, seen): (HostedTask, mpsc::Receiver<Row>)) -> Result<Vec<Row>> {
    seen.try_iter().for_each(drop);
    play(&mut task, 50..70).and_then(|()| task.end_input())?;
    let mut rows = Vec::from_iter(seen.try_iter());
    rows.sort_unstable();
    Ok(rows)
}

#[test]
fn the_releases_checkpoint_and_todays_go_on_like_an_unbroken_run() -> Result<()> {
    let mut unbroken = start(None)?;
    play(&mut unbroken.0, 0..50)?;
    let expected = rest(unbroken)?;
    assert_eq!(expected.chunk_by(|a, b| a.0 == b.0).count(), 5);
    assert_eq!(rest(start(Some(RELEASED))?)?, expected);
    assert_eq!(rest(start(Some(&interrupted()?))?)?, expected);
    Ok(())
}
