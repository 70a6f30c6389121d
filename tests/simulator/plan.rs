//! A random job and its input, drawn so that only one result is right.
//!
//! ```text
//!   head [event time] [async] --(by key)--> [async] stage [async] --by key--> [total] --> sink
//!   head ...                  --(by key)-->           +------------ late records --------^
//! ```

use std::fmt;

use fastrand::Rng;

/// A key, a time and a value.
pub type Row = (u32, i64, u64);

/// Later than every window of the other records. A head that goes idle first moves up to here.
const FAR: i64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Record(Row),
    Watermark(i64),
    Idle,
}

/// How events get into a chain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Source,
    Inlet,
    Mail,
    Feed,
}

/// Watermarks from the records themselves.
#[derive(Clone, Copy, Debug)]
pub struct Derived {
    pub disorder: i64,
    pub every: u64,
    pub is_periodic: bool,
    /// The head's input never runs dry before its end, and then it times out.
    pub times_out: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Requests {
    pub capacity: usize,
    pub is_ordered: bool,
    /// A step cannot wait, so only a stage that gets its records one by one may be kept at its limit.
    pub may_fill: bool,
}

pub struct Head {
    pub way: Way,
    pub events: Vec<Event>,
    pub derived: Option<Derived>,
    pub requests: Option<Requests>,
    pub goes_idle: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    /// For sessions, the gap.
    pub size: i64,
    pub slide: Option<i64>,
    pub lateness: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Sums a key's records until a timer finds that it has been quiet for so long.
    Visits(i64),
    Windows(Shape),
    /// Pairs the first head's records with the second's.
    Join(i64, i64),
    /// Windows in processing time, of which only each key's total is certain.
    ClockWindows(Shape),
    /// Keeps each record until a timer in processing time.
    Delay(i64),
    /// Passes records on, and checks a state that has a time to live against one that has none.
    Expiry(i64),
    /// The first head's records are rules for the second's.
    Rules {
        is_timed: bool,
    },
}

/// How the heads' records come to the stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Union {
    Direct,
    /// Each head is connected twice.
    WithItself,
    /// Two chains of these parallelisms read all the heads, and each passes half of the records on.
    Diamond([usize; 2]),
}

#[derive(Debug)]
pub struct Plan {
    pub heads: Vec<Head>,
    pub stage: Stage,
    /// Each head has the stage in its own chain.
    pub is_chained: bool,
    pub union: Union,
    pub ahead: Option<Requests>,
    pub behind: Option<Requests>,
    pub total: Option<Shape>,
    /// Windows in event time get their rows as Arrow batches.
    pub is_columnar: bool,
    pub rescales: bool,
    pub max_drift: Option<u64>,
    /// Mail keeps emitting records that the head's chain drops at its end.
    pub has_chatter: bool,
    pub buffers: (usize, usize),
}

impl Plan {
    pub fn draw(random: &mut Rng) -> Self {
        let stage = Stage::draw(random);
        let has_rules = matches!(stage, Stage::Rules { .. });
        let is_join = has_rules || matches!(stage, Stage::Join(..));
        let is_chained = !is_join && random.bool();
        // A visit depends on where the watermarks fall among the records, and so does what is late.
        let is_visits = matches!(stage, Stage::Visits(_));
        let has_late = !is_join && random.u8(..3) == 0;
        let is_exact = is_visits || has_late;
        let count = match stage {
            _ if is_join => 2,
            _ if is_exact && !is_chained => 1,
            _ => random.usize(1..=3),
        };
        let max_drift = (count > 1 && random.u8(..4) == 0).then(|| random.u64(..40));
        let has_chatter = random.u8(..4) == 0;
        let requests = |random: &mut Rng, may_fill| {
            let (capacity, is_ordered) =
                (random.usize(1..=6), has_late || has_rules || random.bool());
            (random.u8(..3) == 0).then_some(Requests { capacity, is_ordered, may_fill })
        };
        let head = |_| {
            let head = Head::draw(random, has_late, is_exact, max_drift.is_some());
            Head { requests: requests(random, head.way == Way::Inlet && !has_chatter), ..head }
        };
        let heads = (0..count).map(head).collect();
        let is_on_time = !has_late && !matches!(stage, Stage::ClockWindows(_) | Stage::Delay(_));
        Self {
            heads,
            stage,
            is_chained,
            union: match random.u8(..4) {
                _ if is_chained || is_join || is_exact => Union::Direct,
                0 => Union::Direct,
                1 => Union::WithItself,
                _ => Union::Diamond([0; 2].map(|_| random.usize(1..=2))),
            },
            ahead: requests(random, !is_chained).filter(|_| !is_join),
            behind: requests(random, false).filter(|_| !matches!(stage, Stage::ClockWindows(_))),
            total: (is_on_time && !has_rules && random.bool()).then(|| Shape::draw(random, false)),
            is_columnar: random.u8(..3) == 0,
            // A timer that a late record has set fires early if its subtask merges with one that is behind.
            rescales: !(is_visits && has_late),
            max_drift,
            has_chatter,
            buffers: (random.usize(1..=3), [1, 40, 100, 4000][random.usize(..4)]),
        }
    }
}

impl Stage {
    fn draw(random: &mut Rng) -> Self {
        match random.u8(..14) {
            0..3 => Self::Visits(random.i64(1..20)),
            3..7 => Self::Windows(Shape::draw(random, true)),
            7..9 => Self::Join(random.i64(-10..=2), random.i64(2..10)),
            9 => Self::ClockWindows(Shape { slide: Some(20), size: 20, lateness: 0 }),
            10 => Self::Delay(random.i64(0..30)),
            11..13 => Self::Rules { is_timed: random.bool() },
            _ => Self::Expiry(random.i64(1..200)),
        }
    }
}

impl Shape {
    /// Times are even and gaps odd: sessions that merely touch merge or not by the pace of watermarks.
    fn draw(random: &mut Rng, may_be_sessions: bool) -> Self {
        let (size, lateness) = (random.i64(2..24), [0, random.i64(1..20)][random.usize(..2)]);
        match random.u8(..2 + u8::from(may_be_sessions)) {
            0 => Self { size, slide: Some(size), lateness },
            1 => Self { size, slide: Some(random.i64(2..size + 4)), lateness },
            _ => Self { size: size | 1, slide: None, lateness },
        }
    }
}

impl Head {
    fn draw(random: &mut Rng, has_late: bool, is_exact: bool, must_go_idle: bool) -> Self {
        let way = [Way::Source, Way::Inlet, Way::Mail, Way::Feed][random.usize(..4)];
        let (disorder, goes_idle) = (2 * random.i64(0..6), must_go_idle || random.bool());
        let derived = random.bool().then(|| Derived {
            disorder,
            every: random.u64(1..20),
            is_periodic: !is_exact && random.bool(),
            times_out: goes_idle && matches!(way, Way::Source | Way::Inlet) && random.bool(),
        });
        let (keys, mut now, mut events) = (random.u32(1..16), 100, Vec::new());
        for _ in 0..random.usize(1..100) {
            now += 2 * [0, 0, 0, 1, 2, random.i64(0..20)][random.usize(..6)];
            let delay = if has_late && random.u8(..5) == 0 { 40 } else { disorder };
            let time = now - 2 * random.i64(0..=delay / 2);
            events.push(Event::Record((random.u32(..keys), time, random.u64(1..1000))));
            if derived.is_none() && random.u8(..10) == 0 {
                now += 2 * random.i64(1..20);
                events.push(Event::Watermark(now - disorder - 1));
            }
        }
        if goes_idle {
            events.push(derived.map_or(Event::Watermark(FAR - 1), |_| Event::Record((0, FAR, 1))));
            events.extend(derived.is_none_or(|it| !it.times_out).then_some(Event::Idle));
        }
        Self { way, events, derived, requests: None, goes_idle }
    }

    pub fn times_out(&self) -> bool {
        self.derived.is_some_and(|it| it.times_out)
    }
}

impl fmt::Debug for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { way, events, derived, requests, goes_idle } = self;
        write!(
            f,
            "{way:?} of {} events, {derived:?}, {requests:?}, idle: {goes_idle}",
            events.len()
        )
    }
}
