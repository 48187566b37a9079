use cullet_fragments::rows::{Layout, RowFormat};
use fastrand::Rng;

use crate::support::*;

/// A column's rules in a schema, and a maker of its cells.
type Kind = (&'static str, fn(&mut Rng) -> String);

const INTEGER: &str = r#"{"type":["integer","null"]}"#;
const NUMBER: &str = r#"{"type":["number","null"]}"#;
const BOOLEAN: &str = r#"{"type":["boolean","null"]}"#;
const DATE: &str = r#"{"type":["string","null"],"format":"date"}"#;
const TIMESTAMP: &str = r#"{"type":["string","null"],"format":"timestamp"}"#;

fn pick(random: &mut Rng, choices: &[&str]) -> String {
    (*random.choice(choices).unwrap()).to_owned()
}

fn day(random: &mut Rng) -> String {
    format!("{:04}-{:02}-{:02}", random.u32(..10_000), random.u32(1..13), random.u32(1..29))
}

fn time(random: &mut Rng) -> String {
    format!("{:02}:{:02}:{:02}", random.u32(..24), random.u32(..60), random.u32(..60))
}

fn finite(random: &mut Rng) -> f64 {
    Some(f64::from_bits(random.u64(..))).filter(|it| it.is_finite()).unwrap_or(0.0)
}

const KINDS: [Kind; 16] = [
    ("{}", |r| {
        (0..r.u32(..4)).map(|_| pick(r, &[",", "\"", "\n", "\r", " ", "0", "é", "\0"])).collect()
    }),
    (INTEGER, |r| r.i64(..).to_string()),
    (INTEGER, |r| (r.i128(..) >> r.u32(..128)).to_string()),
    (INTEGER, |r| pick(r, &["0", "-0", "+1", "007", "7"])),
    (NUMBER, |r| format!("{:?}", finite(r))),
    (NUMBER, |r| format!("{}", f64::from(r.i32(-999..999)) / 8.0)),
    (NUMBER, |r| format!("{}.{:02}", r.i64(..) >> r.u32(..64), r.u32(..100))),
    (NUMBER, |r| {
        pick(r, &["1.10", "1.5", ".5", "5.", "-0.0", "-0.00", "4e3", "1e999", "9007199254740993"])
    }),
    (BOOLEAN, |r| pick(r, &["TRUE", "FALSE"])),
    (BOOLEAN, |r| pick(r, &["true", "false", "True"])),
    (DATE, day),
    (TIMESTAMP, |r| format!("{} {}", day(r), time(r))),
    (TIMESTAMP, |r| format!("{}T{}.{:03}-0930", day(r), time(r), r.u32(..1000))),
    (TIMESTAMP, |r| format!("2026-03-01T{}.{}Z", time(r), r.u32(..1_000_000_000))),
    (TIMESTAMP, |r| format!("{}t{}{}", day(r), time(r), pick(r, &["", "z", "+02", "-00:00"]))),
    (r#"{"storage":"float32"}"#, |r| format!("{:?}", f32::from_bits(r.u32(..)))),
];

#[test]
fn export_then_exact_import_gives_the_same_body() {
    let store = Store::new();
    let body = |name: &str| store.repository.state(name).unwrap().status().body;
    let seeds = if std::env::var_os("CULLET_LONG_TESTS").is_some() { 3000 } else { 60 };
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed);
        let kinds: Vec<_> = (0..random.u32(1..10)).map(|_| random.choice(KINDS).unwrap()).collect();
        let name = |place| pick(random, &["", " ", "a.b", "1,", "é\n"]) + &"x".repeat(place);
        let columns: Vec<_> = (0..kinds.len()).map(name).collect();
        let rules: Vec<_> =
            columns.iter().zip(&kinds).map(|(name, kind)| format!("{name:?}:{}", kind.0)).collect();
        let layout = Layout { format: RowFormat::Csv, columns };
        let mut csv = layout.header();
        for _ in 0..random.choice([0, 1, 2, 5, 150]).unwrap() {
            let cells: Vec<_> =
                kinds.iter().map(|kind| (random.u8(..5) > 0).then(|| kind.1(random))).collect();
            layout.from_cells(&cells.iter().map(Option::as_deref).collect::<Vec<_>>(), &mut csv);
        }
        let schema = format!(r#"{{"properties":{{{}}}}}"#, rules.join(","));
        let first = store.create("in.csv", &csv, Some(&schema)).unwrap();
        let second = store.import(&store.parquet(&first).0);
        let (again, notices) = store.parquet(&second);
        assert_eq!(body(&first), body(&second), "seed {seed}");
        assert_eq!((body(&first), notices), (body(&store.import(&again)), vec![]), "seed {seed}");
    }
}
