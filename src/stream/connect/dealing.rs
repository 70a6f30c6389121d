//! Which subtask reads a partition.

/// A prime above any parallelism, so that a step in one piece of a name is never a whole lap.
const BASE: u64 = 65_537;

/// It follows from the name alone, so subtasks agree whenever each lists it. Names that count up in
/// one letter, or in one number of up to three digits, go to the subtasks in turn.
pub fn owner(name: &str, parallelism: usize) -> usize {
    let pieces = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let value = |piece: &[u8]| match piece {
        [first, ..] if !first.is_ascii_digit() => u64::from(*first),
        digits => digits.iter().fold(0, |sum, digit| sum * 10 + u64::from(digit - b'0')),
    };
    // Longer numbers go digit by digit, or round ones would all leave the same remainder.
    let values = pieces.flat_map(|piece| piece.chunks(if piece.len() > 3 { 1 } else { 3 }));
    values.fold(0, |owner, piece| (owner * BASE + value(piece)) % parallelism as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_count_up_are_dealt_in_turn() {
        let families: [fn(usize) -> String; 4] = [
            |n| n.to_string(),
            |n| format!("orders-{n}"),
            |n| format!("part-{n:03}.jsonl"),
            |n| format!("x{}.txt", char::from(b'a' + n as u8)),
        ];
        for (name, parallelism) in families.iter().flat_map(|it| (1..20).map(move |n| (it, n))) {
            let mut owners =
                Vec::from_iter((1..=parallelism).map(|n| owner(&name(n), parallelism)));
            owners.sort_unstable();
            assert_eq!(owners, Vec::from_iter(0..parallelism), "{}", name(1));
        }
        assert_eq!([1000, 2000, 3000, 4000].map(|n| owner(&n.to_string(), 4)), [1, 2, 3, 0]);
    }
}
