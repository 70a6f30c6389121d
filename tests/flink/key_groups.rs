use corepost::stream::key_groups::{KeyGroups, KeyHash, default_max_parallelism};

use crate::trace::{Player, number, replay};

#[test]
fn key_groups_match() {
    replay::<Keys>("keygroups");
}

#[derive(Default)]
struct Keys;

impl Player for Keys {
    fn play(&mut self, words: &[&str]) -> Vec<String> {
        let groups = |max, parallelism| KeyGroups::new(number(max), number(parallelism)).unwrap();
        match *words {
            ["key", kind, value, max, parallelism] => {
                let (hash, groups) = (hash(kind, value), groups(max, parallelism));
                vec![format!("{hash} {} {}", groups.group_of(hash), groups.subtask_of(hash))]
            }
            ["range", max, parallelism, subtask] => {
                let range = groups(max, parallelism).range(number(subtask));
                vec![format!("{} {}", range.start, range.end - 1)]
            }
            ["defaultmax", parallelism] => {
                vec![default_max_parallelism(number(parallelism)).to_string()]
            }
            _ => panic!("unknown line"),
        }
    }
}

fn hash(kind: &str, value: &str) -> i32 {
    match kind {
        "int" => number::<i32>(value).key_hash(),
        "long" => number::<i64>(value).key_hash(),
        "string" => {
            let bytes = hex::decode(value.trim_start_matches('-')).unwrap();
            String::from_utf8(bytes).unwrap().key_hash()
        }
        _ => panic!("unknown type"),
    }
}
