//! With any mix of indexes and pending changes, answers are those of a plain scan.

use std::collections::BTreeMap;

use cullet_fragments::Repository;
use cullet_fragments::index::{Grain, Kind};
use cullet_query::sql::{Options, Output};
use cullet_query::{SearchOptions, search};
use fastrand::Rng;

use crate::support::{Store, plain_scan};

const COLUMNS: [&str; 8] = ["id", "n", "x", "tag", "day", "ok", "note", "padding"];
const WORDS: [&str; 8] = ["glass", "sand", "kiln", "Soda", "lime", "ash", "frit", "émail"];
const VIEWS: [(&str, &str); 5] = [
    ("", "n > 20"),
    ("id,tag", "tag LIKE 't1%' AND ok"),
    ("id,n,x", "x >= 0"),
    ("id,note", "length(note) % 2 = 0 OR note IS NULL"),
    ("id,day", "n IN (1, 2, 3) OR n > 45"),
];
const ROUTES: [&str; 4] = ["sorted index", "column index", ", view ", "dictionary codes"];

type Row = Vec<Option<String>>;

/// The dataset `t`, and the rows that it should have.
struct Trial {
    store: Store,
    rng: Rng,
    file: &'static str,
    padding: usize,
    rows: BTreeMap<u64, Row>,
    next_id: u64,
    /// How many queries took each of `ROUTES`.
    taken: [u32; 4],
}

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn value(rng: &mut Rng, column: &str) -> String {
    match column {
        "id" => rng.u32(..600).to_string(),
        "n" => rng.i32(-50..50).to_string(),
        "x" if rng.u8(..20) == 0 => pick(rng, &["0.0", "-0.0"]).to_owned(),
        "x" => format!("{}.{:02}", rng.i32(-9..9), rng.u8(..100)),
        // Longer than a sort key.
        "tag" if rng.u8(..30) == 0 => format!("t1{}{}", "y".repeat(260), rng.u8(..3)),
        "tag" => format!("t{}", rng.u8(..25)),
        "day" => format!("2026-{:02}-{:02}", rng.u8(1..=12), rng.u8(1..=9)),
        "ok" => rng.bool().to_string(),
        _ => (0..rng.u8(1..6)).map(|_| pick(rng, &WORDS)).collect::<Vec<_>>().join(" "),
    }
}

impl Trial {
    fn new(seed: u64, file: &'static str, rows: usize, padding: usize) -> Trial {
        let (store, rng) = (Store::new(), Rng::with_seed(seed));
        let mut trial =
            Trial { store, rng, file, padding, rows: [].into(), next_id: 0, taken: [0; 4] };
        let rows = trial.new_rows(rows);
        trial.store.create_keyed(file, &trial.spell(&rows), "id");
        trial
    }

    fn write(&mut self, id: u64) -> Row {
        let mut row = vec![Some(id.to_string())];
        row.extend(
            COLUMNS[1..7]
                .iter()
                .map(|column| (self.rng.u8(..12) > 0).then(|| value(&mut self.rng, column))),
        );
        row.push(Some(format!("p{id:06}-").repeat(self.padding / 8 + 1)));
        self.rows.insert(id, row.clone());
        row
    }

    fn new_rows(&mut self, count: usize) -> Vec<Row> {
        self.next_id += count as u64;
        (self.next_id - count as u64..self.next_id).map(|id| self.write(id)).collect()
    }

    fn spell(&self, rows: &[Row]) -> String {
        let csv = |row: &Row| {
            row.iter().map(|it| it.as_deref().unwrap_or("")).collect::<Vec<_>>().join(",")
        };
        let member = |(name, text): (&&str, &Option<String>)| {
            let text = text.as_ref()?;
            let is_literal = serde_json::from_str::<serde_json::Value>(text).is_ok();
            Some(if is_literal { format!("{name:?}:{text}") } else { format!("{name:?}:{text:?}") })
        };
        let json =
            |row: &Row| COLUMNS.iter().zip(row).filter_map(member).collect::<Vec<_>>().join(",");
        match self.file {
            "t.csv" => {
                rows.iter().fold(COLUMNS.join(",") + "\n", |all, row| all + &csv(row) + "\n")
            }
            _ => rows.iter().map(|row| format!("{{{}}}\n", json(row))).collect(),
        }
    }

    /// Some live ids, among them at times the last, which may be of a row that widened a type.
    fn some_ids(&mut self) -> Vec<u64> {
        let all: Vec<_> = self.rows.keys().copied().collect();
        let mut ids: Vec<_> = (0..self.rng.u8(1..8)).map(|_| pick(&mut self.rng, &all)).collect();
        ids.extend(all.last().filter(|_| self.rng.bool()));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    fn add_index(&mut self) {
        let sorted = ["n", "x", "tag", "day", "tag,n", "ok,x,n", "n,day", "note"];
        match self.rng.u8(..6) {
            0..=2 => self.store.index(Kind::Sorted, pick(&mut self.rng, &sorted)),
            3 => self.store.index(Kind::Column, pick(&mut self.rng, &["", "id,n,x,tag"])),
            4 => self.store.index(Kind::Text, "note,tag"),
            _ => {
                let number = self.rng.usize(..VIEWS.len());
                // A condition may not fit a type that has widened.
                if let Err(error) =
                    self.store.view(&format!("v{number}"), VIEWS[number].0, VIEWS[number].1)
                {
                    assert!(error.to_string().contains("condition cannot be used"), "{error}");
                }
            }
        }
    }

    fn change(&mut self) {
        match self.rng.u8(..10) {
            0 | 1 => {
                let count = self.rng.usize(1..40);
                let rows = self.new_rows(count);
                self.store.change(Repository::append, self.file, &self.spell(&rows));
            }
            2 | 3 => {
                let rows: Vec<_> = self.some_ids().into_iter().map(|id| self.write(id)).collect();
                self.store.change(Repository::upsert, self.file, &self.spell(&rows));
            }
            4 | 5 => {
                let rows: Vec<_> =
                    self.some_ids().iter().flat_map(|id| self.rows.remove(id)).collect();
                self.store.change(Repository::redact, self.file, &self.spell(&rows));
            }
            6 => {
                let widening = [
                    (1, "0.5"),
                    (1, "123456789012345678901"),
                    (1, "007"),
                    (2, "1e300"),
                    (2, "NA"),
                    (4, "soon"),
                ];
                let ((column, text), mut rows) = (pick(&mut self.rng, &widening), self.new_rows(1));
                rows[0][column] = Some(text.to_owned());
                self.rows.insert(self.next_id - 1, rows[0].clone());
                self.store.change(Repository::append, self.file, &self.spell(&rows));
            }
            7 | 8 => drop(self.store.repository.compact("t").unwrap()),
            _ => self.add_index(),
        }
    }

    fn condition(&mut self) -> String {
        let rng = &mut self.rng;
        let column = pick(rng, &["n", "n", "x", "tag", "tag", "day", "ok", "id"]);
        let [a, b, c] = [(); 3].map(|()| match column {
            "tag" | "day" => format!("'{}'", value(rng, column)),
            _ => value(rng, column),
        });
        match rng.u8(..12) {
            0..=2 => format!("{column} = {a}"),
            3 | 4 => format!("{column} {} {a}", pick(rng, &["<", "<=", ">", ">=", "<>"])),
            5 => format!("{column} BETWEEN {a} AND {b}"),
            6 => format!("{column} IN ({a}, {b}, {c}, {a})"),
            7 => format!("({column} IS NULL OR {a} > {column})"),
            8 => format!("tag LIKE '{}{}'", value(rng, "tag"), pick(rng, &["%", "_", ""])),
            9 => format!("n > {}", rng.i32(15..50)),
            _ => format!("({})", pick(rng, &VIEWS).1),
        }
    }

    fn query(&mut self, table: &str) -> String {
        let conditions: Vec<_> = (0..self.rng.u8(..3)).map(|_| self.condition()).collect();
        let from = conditions
            .iter()
            .fold(format!("FROM {table} WHERE true"), |all, it| format!("{all} AND {it}"));
        let rng = &mut self.rng;
        let columns = pick(rng, &["id", "id, tag", "id, n, x", "* EXCLUDE (padding)"]);
        match rng.u8(..6) {
            0 | 1 => format!("SELECT {columns} {from}"),
            2 => format!(
                "SELECT tag, count(*), sum(id), avg(id), min(n), min(x), max(x), count(x) {from} GROUP BY tag ORDER BY tag"
            ),
            _ => {
                let way = pick(
                    rng,
                    &["", "", "DESC", "NULLS FIRST", "DESC NULLS FIRST", "DESC NULLS LAST"],
                );
                let keys = pick(rng, &["n", "x", "tag", "day", "tag,n", "x,n", "n,day", "note"]);
                let keys = keys.replace(',', &format!(" {way}, "));
                let (limit, offset) = (rng.u8(1..8), rng.u8(..3));
                format!(
                    "SELECT {columns} {from} ORDER BY {keys} {way}, id LIMIT {limit} OFFSET {offset}"
                )
            }
        }
    }

    fn compare(&mut self, queries: u32) {
        let reference = if self.rng.u8(..6) == 0 { "t@1" } else { "t" };
        for _ in 0..queries {
            let sql = self.query(&format!("{reference:?}"));
            // Where a widened type makes a comparison fail, an index may skip the row at fault.
            let Ok(expected) = self.store.run(&sql, &plain_scan(), Output::Csv) else { continue };
            let answer = self.store.text(&sql, &Options::default(), Output::Csv);
            let plan = self.store.csv(&format!("EXPLAIN {sql}"));
            assert_eq!(answer, String::from_utf8(expected).unwrap(), "{sql}\n{plan}");
            (self.taken.iter_mut().zip(ROUTES))
                .for_each(|(sum, it)| *sum += u32::from(plan.contains(it)));
        }
    }

    /// A fresh import of the same rows, with no index, must rank them the same.
    fn compare_search(&mut self) {
        let fresh = Store::new();
        fresh.create(self.file, self.spell(&self.rows.values().cloned().collect::<Vec<_>>()));
        let words = format!("{} {}", value(&mut self.rng, "tag"), value(&mut self.rng, "note"));
        let columns = vec!["tag".to_owned(), "note".to_owned()];
        let options = SearchOptions { columns, any: self.rng.bool(), ..SearchOptions::default() };
        let [ours, theirs] = [&self.store, &fresh].map(|store| {
            let hits = search(&store.repository.state("t").unwrap(), &words, &options).unwrap();
            (hits.total, hits.best)
        });
        assert_eq!(ours, theirs, "{words}");
    }
}

#[test]
fn any_mix_of_indexes_and_changes_answers_as_a_scan_does() {
    let mut taken = [0; 4];
    let (seeds, rounds) = if super::long_tests() { (30, 8) } else { (3, 5) };
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut trial = Trial::new(seed, if seed % 3 == 2 { "t.ndjson" } else { "t.csv" }, 500, 0);
        (0..8).for_each(|_| trial.add_index());
        for _ in 0..rounds {
            (0..2).for_each(|_| trial.change());
            trial.compare(6);
            trial.compare_search();
        }
        trial.store.verify().unwrap();
        taken.iter_mut().zip(trial.taken).for_each(|(sum, own)| *sum += own);
    }
    assert!(taken.iter().all(|count| *count > 0), "{ROUTES:?} were taken {taken:?} times");
}

#[test]
fn so_does_a_table_of_several_parts() {
    let mut trial = Trial::new(7, "t.csv", 2000, 7000);
    assert!(trial.store.repository.state("t").unwrap().sections(Grain::Coarse).unwrap().len() > 1);
    trial.store.index(Kind::Column, &COLUMNS[..7].join(","));
    trial.store.index(Kind::Text, "note,tag");
    trial.store.index(Kind::Sorted, "tag,n");
    trial.store.view("high", "id,n,x", "n > 20").unwrap();
    for _ in 0..if super::long_tests() { 6 } else { 1 } {
        (0..6).for_each(|_| trial.change());
        trial.compare(2);
        trial.store.plan("SELECT id, x FROM t WHERE id BETWEEN 700 AND 1500 AND n > 30");
        trial.store.plan("SELECT tag, sum(id) FROM t WHERE id > 900 GROUP BY tag ORDER BY tag");
    }
    trial.compare_search();
    trial.store.verify().unwrap();
}
