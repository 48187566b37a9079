//! When the planner uses each kind of index, and when it must not.

use cullet_fragments::Repository;
use cullet_fragments::index::Kind;
use cullet_query::sql::{Options, Output};

use crate::support::Store;

const HEADER: &str = "id,Level,site,note\n";

fn store() -> Store {
    let row = |id: u32| format!("{id},{},s{},note {id}\n", id * 7919 % 1000, id % 5);
    let store = Store::new();
    store.create_keyed("t.csv", &(0..1000).map(row).fold(HEADER.to_owned(), |a, b| a + &b), "id");
    store
}

impl Store {
    #[track_caller]
    fn uses(&self, sql: &str, words: &str) {
        let plan = self.plan(sql).replace("\"\"", "");
        assert!(plan.contains(words), "{sql}\n{plan}");
    }

    #[track_caller]
    fn scans(&self, sql: &str) {
        let plan = self.plan(sql);
        assert!(!plan.contains(" picks ") && !plan.contains(" gives "), "{sql}\n{plan}");
    }
}

#[test]
fn a_sorted_index_serves_few_rows_and_leaves_many_to_the_scan() {
    let store = store();
    store.index(Kind::Sorted, "Level");
    store.index(Kind::Sorted, "site,Level");
    store.uses("SELECT * FROM t WHERE level = 5", "sorted index sorted-Level picks 1 of 1000");
    store.uses("SELECT id FROM t WHERE level > 10 AND level < 21", "picks 10 of");
    store.uses("SELECT id FROM t WHERE level IN (1, 5, 9, 1000, 77)", "picks 4 of");
    store.uses("SELECT id FROM t WHERE site = 's1' AND level < 50", "site-Level picks 10 of");
    store.uses("SELECT id AS a, level AS b FROM t ORDER BY b DESC LIMIT 3 OFFSET 1", "picks 4 of");
    store.uses("SELECT id FROM t WHERE site = 's2' ORDER BY level LIMIT 3", "picks 3 of");
    store.uses("SELECT id FROM t ORDER BY site, level LIMIT 3", "picks 3 of");
    store.uses("SELECT id FROM t WHERE id % 2 = 0 ORDER BY level LIMIT 3", "picks 5 of");
    store.scans("SELECT id FROM t WHERE level > 10");
    store.scans("SELECT id FROM t WHERE level = 5 OR id = 7");
    store.scans("SELECT id FROM t ORDER BY level LIMIT 900");
    store.scans("SELECT id FROM t ORDER BY -level LIMIT 3");
    store.scans("SELECT id FROM t WHERE id % 400 = 1 ORDER BY level LIMIT 3");
    store.scans("SELECT * FROM (SELECT id, level FROM t LIMIT 500) ORDER BY level LIMIT 3");
}

#[test]
fn a_wider_type_sets_an_index_aside_until_compaction() {
    let store = store();
    store.index(Kind::Sorted, "Level");
    store.index(Kind::Column, "id,Level");
    store.change(Repository::append, "t.csv", &format!("{HEADER}1000,n/a,s0,\n"));
    let first = "SELECT id FROM t ORDER BY level LIMIT 3";
    store.scans(first);
    store.uses("SELECT sum(id) FROM t", "column index column-id-Level gives 1 of 1 parts");
    store.repository.compact("t").unwrap();
    store.uses(first, "picks 3 of");
    store.uses("SELECT max(level) FROM t", "column index");

    // The version still holds the text, but the state's integers are what is indexed.
    store.change(Repository::redact, "t.csv", &format!("{HEADER}1000,n/a,s0,\n"));
    store.index(Kind::Sorted, "Level,id");
    store.index(Kind::Column, "Level");
    store.uses(first, "sorted-Level-id picks 3 of");
    store.scans("SELECT max(level) FROM t");
    store.verify().unwrap();
}

#[test]
fn groups_of_dictionary_codes_are_only_those_that_rows_show() {
    let store = store();
    store.index(Kind::Column, "");
    store.change(Repository::append, "t.csv", &format!("{HEADER}1000,,s1,\n1001,,,\n1002,,new,\n"));
    let sql = "SELECT site, count(*), sum(level) FROM t WHERE id % 5 = 0 OR id > 999 GROUP BY 1 ORDER BY 1";
    store.uses(sql, "On dictionary codes");
    assert_eq!(store.rows(sql), "new,1, s0,200,99500 s1,1, ,1,");
    store.uses(
        "SELECT site, avg(level), max(note) FROM t GROUP BY 1 ORDER BY 1",
        "On dictionary codes",
    );
    store.uses(
        "SELECT site, count(site) FROM t WHERE site > 's2' GROUP BY 1 ORDER BY 1",
        "column index",
    );
}

#[test]
fn every_type_comes_back_from_a_part() {
    let columns = [
        ("boolean", "boolean", ["true", "false"]),
        ("integer", "int8", ["-128", "127"]),
        ("integer", "uint64", ["0", "18446744073709551615"]),
        ("integer", "int64", ["-9223372036854775808", "9223372036854775807"]),
        ("integer", "duration(s)", ["-1", "86400"]),
        ("number", "float32", ["0.1", "-3e38"]),
        ("number", "float64", ["0.1", "-273.15"]),
        ("number", "float64", ["0.000000000001", "99.5"]),
        ("number", "float64", ["-0.0", "0.30000000000000004"]),
        ("number", "decimal(5,2)", ["-999.99", "1.10"]),
        ("number", "decimal(38,0)", ["-1", "12345678901234567890123456789012345678"]),
        ("date", "date", ["1066-10-14", "2026-03-01"]),
        (
            "timestamp",
            "timestamp(ns,Europe/Oslo)",
            ["2026-03-01T00:00:00.000000001Z", "1969-12-31T23:59:59Z"],
        ),
        ("string", "time(ms)", ["00:00:00", "23:59:59.999"]),
        ("string", "binary(2)", ["00ff", "ff00"]),
    ];
    for (kind, storage, [a, b]) in columns {
        let declared =
            cullet_fragments::schema::Schema::of_columns(&[cullet_fragments::schema::Column {
                name: "v".to_owned(),
                kind: Some(kind.parse().unwrap()),
                storage: Some(storage.parse().unwrap()),
            }]);
        let (store, rows) = (Store::new(), format!("v\n{a}\n{}", format!("\n{b}\n").repeat(3)));
        store.create_with("t.csv", rows, |options| options.schema = declared.unwrap());
        store.index(Kind::Column, "");
        store.uses(
            "SELECT v FROM t",
            if storage.starts_with("binary") { "Scan" } else { "column index" },
        );
        store.index(Kind::Sorted, "v");
        store.plan("SELECT v FROM t ORDER BY v LIMIT 1");
        store.verify().unwrap();
    }
}

#[test]
fn a_view_is_a_table_and_serves_the_queries_that_it_covers() {
    let store = store();
    store.view("high", "site,id", "LEVEL >= 990 AND site <> 's0'").unwrap();
    store.change(Repository::upsert, "t.csv", &format!("{HEADER}0,999,s9,\n321,0,s1,\n"));
    let spelled = store.csv("SELECT site, id FROM t WHERE level >= 990 AND site <> 's0'");
    assert_eq!(store.csv("SELECT * FROM t.high"), spelled);
    assert_eq!(store.rows("SELECT count(*) FROM T.High"), "8");
    assert_eq!(store.rows("SELECT high.id FROM \"t@1\".high WHERE id < 400"), "247 284 321");
    store.uses("SELECT * FROM t.high", "view high gives 1 of 1 parts");
    store.uses("SELECT id FROM t WHERE site <> 's0' AND level BETWEEN 995 AND 997", "view high");
    store.scans("SELECT id FROM t WHERE site <> 's0' AND level >= 989");
    store.scans("SELECT id FROM t WHERE level >= 990");
    store.scans("SELECT note FROM t WHERE level >= 990 AND site <> 's0'");
    store.refuses("SELECT note FROM t.high", "note");
    store.refuses("SELECT * FROM t.low", "t.low");
    let recorded = Options { deterministic: true, ..Options::default() };
    assert!(store.run("SELECT * FROM t.high", &recorded, Output::Csv).is_err());
}

#[test]
fn a_guard_works_in_a_view_and_beside_one() {
    let store = store();
    store.view("inverse", "id", "id <> 0 AND 100 / id > 40").unwrap();
    assert_eq!(store.rows("SELECT id FROM t.inverse"), "1 2");
    store.uses("SELECT id FROM t WHERE id <> 0 AND 100 / id > 40", "view inverse");
}

#[test]
fn a_view_depends_on_its_row_alone() {
    let store = store();
    for (condition, words) in [
        ("random() < 0.5", "varies"),
        ("now() > '2026-01-01'", "varies"),
        ("id IN (SELECT 1)", "only at the row"),
        ("id = 1 UNION SELECT 1", "not valid SQL"),
        ("id = 1; DROP TABLE t", "not valid SQL"),
        ("depth > 1", "depth"),
        ("id + 1", "boolean"),
        ("sum(id) > 1", "cannot be used"),
        ("id = $1", "cannot be used"),
        ("1 / id > 0", "zero"),
        (&format!("id{} > 0", " + 1".repeat(200)), "more than 128"),
    ] {
        let error = store.view("v", "", condition).unwrap_err().to_string();
        assert!(error.contains(words), "{condition}: {error}");
    }
    store.view("deep", "", &format!("id{} > 130", " + 1".repeat(126))).unwrap();
    store.view("none", "", "false").unwrap();
    assert_eq!(store.rows("SELECT min(id) FROM t.deep"), "5");
    assert_eq!(store.rows("SELECT count(*) FROM t.none"), "0");
    store.verify().unwrap();
}
