//! Random operations against a plain list of rows. After each, the dataset must read as the list
//! does, also through each of its indexes; at the end, every state that was acknowledged must still
//! read as it did, and verify.

use cullet_fragments::index::{Condition, Kind};
use cullet_fragments::{Keep, SchemaChange, Written};
use fastrand::Rng;
use serde_json::{Value, json};

use super::indexes::toy::{Toy, assert_indexes_agree, on};
use super::support::{TestStore, counts, csv, keyed, plain};

const INDEXES: [&str; 3] = ["sorted", "column", "statistics"];

#[derive(Clone)]
struct Row {
    cells: Vec<String>,
    delta: u64,
    /// Provenance and etag, once the dataset has told us them. Only an update may change the etag.
    provenance: Option<Value>,
    etag: Option<Value>,
}

impl Row {
    fn line(&self) -> String {
        self.cells.join(",") + "\n"
    }

    fn update(&mut self, value: String) {
        (self.cells[1], self.etag) = (value, None);
        self.delta += 1;
    }
}

#[derive(Clone)]
struct Table {
    columns: Vec<String>,
    rows: Vec<Row>,
}

impl Table {
    fn file<'a>(&self, rows: impl IntoIterator<Item = &'a Row>) -> String {
        self.columns.join(",") + "\n" + &rows.into_iter().map(Row::line).collect::<String>()
    }

    fn text(&self) -> String {
        self.file(&self.rows)
    }

    fn object(&self, row: &Row) -> Value {
        let cell = |text: &String| if text.is_empty() { Value::Null } else { text.as_str().into() };
        self.columns.iter().cloned().zip(row.cells.iter().map(cell)).collect()
    }
}

struct Model {
    rng: Rng,
    store: TestStore,
    is_keyed: bool,
    /// Without indexers, new versions leave the indexes behind.
    has_indexers: bool,
    table: Table,
    serial: u64,
    /// Each head that was acknowledged and not pruned, with what it held.
    past: Vec<(String, Table)>,
    tagged: Vec<(String, String)>,
}

impl Model {
    fn value(&mut self) -> String {
        self.serial += 1;
        let length = if self.rng.u16(..500) == 0 { 140_000 } else { self.rng.usize(..400) };
        format!("v{}{}", self.serial, self.rng.alphabetic().to_string().repeat(length))
    }

    fn new_rows(&mut self) -> Vec<Row> {
        let count = [1, 2, 10, 250][self.rng.usize(..4)];
        let row = |_| {
            let mut cells: Vec<String> =
                (0..self.table.columns.len()).map(|_| self.value()).collect();
            cells[0] = format!("k{}", self.serial);
            if !self.is_keyed && self.rng.u8(..4) == 0 {
                cells.fill("twin".to_owned());
            }
            Row { cells, delta: 0, provenance: None, etag: None }
        };
        (0..count).map(row).collect()
    }

    /// Some distinct positions, in random order.
    fn pick(&mut self) -> Vec<usize> {
        let mut positions: Vec<usize> = (0..self.table.rows.len()).collect();
        self.rng.shuffle(&mut positions);
        positions.truncate([1, 3, 40][self.rng.usize(..3)]);
        positions
    }

    fn append(&mut self) {
        let rows = self.new_rows();
        let written = self.store.append("d", csv(&self.table.file(&rows)), &plain());
        assert_eq!(counts(written), [rows.len() as u64, 0, 0]);
        self.table.rows.extend(rows);
    }

    fn upsert(&mut self) {
        let (picked, added) = (self.pick(), self.new_rows());
        for at in picked.iter().skip(1) {
            let value = self.value();
            self.table.rows[*at].update(value);
        }
        let file = self.table.file(picked.iter().map(|at| &self.table.rows[*at]).chain(&added));
        let expected = [added.len() as u64, picked.len().saturating_sub(1) as u64, 0];
        assert_eq!(counts(self.store.upsert("d", csv(&file), &plain())), expected);
        self.table.rows.extend(added);
    }

    fn redact(&mut self) {
        let quoted: Vec<Row> =
            self.pick().into_iter().map(|at| self.table.rows[at].clone()).collect();
        // Which of several identical rows goes is the dataset's choice; `apply` covers those.
        let quoted: Vec<Row> = quoted.into_iter().filter(|row| row.cells[0] != "twin").collect();
        let written = self.store.redact("d", csv(&self.table.file(&quoted)), &plain());
        assert_eq!(counts(written), [0, 0, quoted.len() as u64]);
        self.table.rows.retain(|row| quoted.iter().all(|gone| gone.cells != row.cells));
    }

    fn apply(&mut self) {
        let (mut records, mut gone) = (vec![json!({"bloklinx": {"op": "NOOP"}})], Vec::new());
        for at in self.pick() {
            let row = self.table.rows[at].clone();
            let op = if self.rng.bool() { "Redact" } else { "PutRedact" };
            let fields = json!({"op": op, "etag": row.etag, "delta": row.delta + 1, "provenance": row.provenance});
            records.push(json!({"row": self.table.object(&row), "bloklinx": fields}));
            if op == "Redact" {
                gone.push(row.provenance);
            } else {
                let value = self.value();
                self.table.rows[at].update(value);
                records.push(json!({"row": self.table.object(&self.table.rows[at]), "bloklinx": {"op": "PutAssert"}}));
            }
        }
        self.table.rows.retain(|row| !gone.contains(&row.provenance));
        for row in self.new_rows().into_iter().take(5) {
            self.serial += 1;
            let sid = self.rng.bool().then(|| format!("{:016x}", self.serial));
            records.push(
                json!({"row": self.table.object(&row), "bloklinx": {"op": "Assert", "sid": sid}}),
            );
            self.table.rows.push(row);
        }
        assert_eq!(counts(self.store.apply_records(&records))[2], gone.len() as u64);
    }

    fn snapshot(&mut self) {
        let (mut expected, mut picked) = ([0; 3], self.pick());
        picked.sort_unstable();
        for at in picked.into_iter().rev() {
            if self.table.rows[at].cells[0] == "twin" {
                continue;
            }
            if self.is_keyed && self.rng.bool() {
                let value = self.value();
                self.table.rows[at].update(value);
                expected[1] += 1;
            } else {
                self.table.rows.remove(at);
                expected[2] += 1;
            }
        }
        let at = self.rng.usize(..=self.table.rows.len());
        let added = self.new_rows();
        expected[0] = added.len() as u64;
        self.table.rows.splice(at..at, added);
        match self.rng.u8(..5) {
            0 => self.rng.shuffle(&mut self.table.rows),
            1 => self.table.rows.rotate_left(at),
            _ => {}
        }
        assert_eq!(counts(self.store.replace("d", &self.table.text())), expected);
        // Identical rows may have changed places.
        for (row, record) in self
            .table
            .rows
            .iter_mut()
            .zip(self.store.lineage("d"))
            .filter(|(row, _)| row.cells[0] == "twin")
        {
            (row.provenance, row.etag, row.delta) =
                (None, None, record["bloklinx"]["delta"].as_u64().unwrap());
        }
    }

    fn alter(&mut self) {
        self.serial += 1;
        let (name, columns) = (format!("c{}", self.serial), &mut self.table.columns);
        let change = match self.rng.u8(..3) {
            0 if columns.len() > 2 => {
                self.table.rows.iter_mut().for_each(|row| drop(row.cells.remove(2)));
                SchemaChange::Drop(columns.remove(2))
            }
            1 => {
                self.table.rows.iter_mut().for_each(|row| row.cells.push(String::new()));
                columns.push(name.clone());
                SchemaChange::Add(name)
            }
            _ => {
                let at = self.rng.usize(..columns.len());
                SchemaChange::Rename(std::mem::replace(&mut columns[at], name.clone()), name)
            }
        };
        assert!(self.store.alter("d", &[change], &plain()).unwrap().committed);
    }

    fn revert(&mut self) {
        let (head, table) = self.past[self.rng.usize(..self.past.len())].clone();
        if let Written { committed: true, .. } =
            self.store.revert(&format!("d@{head}"), &plain()).unwrap()
        {
            self.table = table;
        }
    }

    fn prune(&mut self) {
        let tag = format!("t{}", self.serial);
        let (head, table) = &self.past[self.rng.usize(..self.past.len())];
        self.store.tag(&format!("d@{head}"), &tag, true).unwrap();
        self.tagged.retain(|(other, _)| *other != tag);
        self.tagged.push((tag, table.text()));
        let height = |head: &str| self.store.state(head).unwrap().status().height;
        let floor = height("d").saturating_sub(2);
        self.past.retain(|(head, _)| height(head) >= floor);
        self.store.prune("d", Keep::Versions(3), false).unwrap();
        self.store.gc(false).unwrap();
    }

    fn reopen(&mut self, has_indexers: bool) {
        self.has_indexers = has_indexers;
        if has_indexers { self.store.reopen_indexing(&Toy::default()) } else { self.store.reopen() }
    }

    /// Adds an index, or drops it if it is there.
    fn toggle_index(&mut self, name: &str) {
        let definition = match name {
            "sorted" => on(Kind::Sorted, &[&self.table.columns[0]]),
            kind => on(kind.parse().unwrap(), &[]),
        };
        if self.store.drop_index("d", name).is_err() {
            self.store.add_index("d", Some(name), definition).unwrap();
        }
    }

    fn step(&mut self) {
        match self.rng.usize(..24) {
            at @ 0..3 if self.has_indexers => self.toggle_index(INDEXES[at]),
            3..6 => self.reopen(!self.has_indexers),
            _ => {}
        }
        match self.rng.u8(..20) {
            0..=3 => self.append(),
            4..=6 if self.is_keyed => self.upsert(),
            4..=8 => self.redact(),
            9..=10 => self.apply(),
            11..=12 => self.snapshot(),
            13 => self.alter(),
            14 => self.revert(),
            15 => self.prune(),
            16 => drop(
                self.store
                    .describe("d", |meta| meta.set("title", &self.serial.to_string()), &plain())
                    .unwrap(),
            ),
            17 => self.reopen(true),
            _ => {
                let body = self.store.compact("d").unwrap().status.body;
                let fresh = TestStore::with(&self.table.text(), &[]);
                assert_eq!(body, fresh.state("d").unwrap().status().body);
                let indexes = self.store.state("d").unwrap().list_indexes().unwrap();
                let are_current = indexes.iter().all(|it| it.condition == Condition::Current);
                assert!(are_current || !self.has_indexers);
            }
        }
    }

    fn compare(&mut self) {
        assert!(self.store.text("d") == self.table.text(), "the rows differ");
        let state = self.store.state("d").unwrap();
        let whole = assert_indexes_agree(&state);
        for index in state.list_indexes().unwrap().iter().filter(|_| self.has_indexers) {
            assert!(index.condition != Condition::Current || whole.contains(&index.name));
        }
        for at in self.pick() {
            let row = &self.table.rows[at];
            assert!(state.row(at as u64).unwrap() == row.line().as_bytes(), "row {at} differs");
            if self.is_keyed {
                assert_eq!(state.find(&row.cells[..1]).unwrap().unwrap().position, at as u64);
            }
        }
        let records = self.store.lineage("d");
        let provenances: std::collections::HashSet<_> =
            records.iter().map(|record| record["bloklinx"]["provenance"].to_string()).collect();
        assert_eq!(provenances.len(), self.table.rows.len());
        for (row, record) in self.table.rows.iter_mut().zip(&records) {
            let fields = &record["bloklinx"];
            assert_eq!(fields["delta"], row.delta);
            assert_eq!(
                fields["provenance"],
                *row.provenance.get_or_insert_with(|| fields["provenance"].clone())
            );
            assert_eq!(fields["etag"], *row.etag.get_or_insert_with(|| fields["etag"].clone()));
        }
        if let Some(at) = self.pick().first() {
            let newest =
                &state.history(&cullet_fragments::Question::Row(*at as u64), 1).unwrap()[0];
            assert_eq!(Some(Value::from(newest.etag.as_str())), self.table.rows[*at].etag);
        }
        self.past.push((state.status().head.to_string(), self.table.clone()));
    }
}

pub fn run(store: TestStore, seed: u64, is_keyed: bool) {
    let table = Table { columns: vec!["id".to_owned(), "value".to_owned()], rows: Vec::new() };
    let mut model = Model {
        rng: Rng::with_seed(seed),
        store,
        is_keyed,
        has_indexers: false,
        table,
        serial: 0,
        past: Vec::new(),
        tagged: Vec::new(),
    };
    model.table.rows = model.new_rows();
    model
        .store
        .create("d", csv(&model.table.text()), &keyed(if is_keyed { &["id"] } else { &[] }))
        .unwrap();
    model.store.set_policy("d", |policy| policy.fragments = 2 + seed % 7).unwrap();
    model.reopen(true);
    INDEXES.iter().for_each(|name| model.toggle_index(name));
    for step in 0..30 {
        println!("seed {seed}, step {step}");
        model.compare();
        model.step();
    }
    model.store.gc(false).unwrap();
    model.reopen(true);
    model.compare();
    model.store.state("d").unwrap().verify().unwrap();
    for (head, table) in &model.past {
        assert!(model.store.text(head) == table.text(), "{head} changed");
    }
    for (head, _) in model.past.iter().step_by(4) {
        assert_indexes_agree(&model.store.state(head).unwrap());
    }
    for (tag, text) in &model.tagged {
        assert!(model.store.text(&format!("d@{tag}")) == *text, "{tag} changed");
        model.store.state(&format!("d@{tag}")).unwrap().verify().unwrap();
    }
}
