//! Row order, and what the statistics let a scan leave unread.

use cullet_fragments::Repository;
use cullet_fragments::index::Grain;
use cullet_query::sql::{Options, Output};

use crate::support::{Store, plain_scan};

const HEADER: &str = "id,at,price,big,name,rare,padding\n";
const ROWS: u64 = 6000;

fn row(id: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(id);
    let at = jiff::Timestamp::from_second(1_767_225_600 + id as i64 * 60).unwrap();
    let padding: String = (0..700).map(|_| rng.alphanumeric()).collect();
    let rare = if id < 10 { "x" } else { "" };
    format!("{id},{at},{}.{:02},1{id:029},n{id:05},{rare},{padding}\n", id / 10, rng.u8(..100))
}

/// A table of several sections.
fn store() -> Store {
    let store = Store::new();
    store.create_keyed(
        "t.csv",
        &(HEADER.to_owned() + &(0..ROWS).map(row).collect::<String>()),
        "id",
    );
    assert!(store.repository.state("t").unwrap().sections(Grain::Fine).unwrap().len() > 2);
    store
}

fn edit(store: &Store) {
    let moved = row(5000).replacen("5000", "20", 1);
    store.change(Repository::upsert, "t.csv", &format!("{HEADER}{moved}"));
    store.change(Repository::redact, "t.csv", &format!("{HEADER}{}{}", row(0), row(3000)));
    store.change(Repository::append, "t.csv", &format!("{HEADER}{}", row(ROWS)));
}

/// How many rows the one scan of a query reads.
fn scanned(store: &Store, sql: &str) -> u64 {
    let plan = store.csv(&format!("EXPLAIN {sql}"));
    let scan = plan.split_once(" Scan: t").map(|(_, rest)| rest.split_once("rows=").unwrap().1);
    scan.map_or(0, |rest| rest.split(',').next().unwrap().parse().unwrap())
}

#[test]
fn rows_come_in_the_order_of_the_dataset() {
    let store = store();
    edit(&store);
    let ids: Vec<_> = (1..=ROWS).filter(|id| *id != 3000).map(|id| id.to_string()).collect();
    assert_eq!(store.rows("SELECT id FROM t"), ids.join(" "));
    assert_eq!(store.rows("SELECT string_agg(id::text, ' ') FROM t"), ids.join(" "));
    assert_eq!(store.rows("SELECT id FROM t WHERE id % 2000 = 0"), "2000 4000 6000");
    assert_eq!(store.rows("SELECT id FROM t WHERE id % 2 = 1 LIMIT 2 OFFSET 2500"), "5001 5003");
    assert_eq!(store.rows("SELECT max(id) FROM (SELECT id FROM t LIMIT 2500)"), "2500");
    let numbered = "SELECT max(id - n) FROM (SELECT id, row_number() OVER ()::bigint AS n FROM t)";
    assert_eq!(store.rows(numbered), "1");
    let both = "SELECT id FROM t WHERE id > 5998 UNION ALL SELECT id FROM t WHERE id < 2";
    assert_eq!(store.rows(both), "5999 6000 1");
    for offset in [0, 1, 2998, 5997, 5999, 7000] {
        let page = format!("SELECT id FROM t LIMIT 3 OFFSET {offset}");
        let expected: Vec<_> = ids.iter().skip(offset).take(3).cloned().collect();
        assert_eq!(store.rows(&page), expected.join(" "));
        assert!(scanned(&store, &page) < ROWS - 1, "{page}");
    }
}

#[test]
fn a_count_reads_no_row() {
    let store = store();
    edit(&store);
    assert_eq!(store.rows("SELECT count(*) FROM t"), "5999");
    assert_eq!(scanned(&store, "SELECT count(*) FROM t"), 0);
    assert!(store.repository.state("t").unwrap().indexes().unwrap().is_empty());
}

#[test]
fn statistics_skip_sections_and_change_no_answer() {
    let store = store();
    let head = store.repository.state("t").unwrap().status().head;
    let filters = [
        "id = 5000",
        "id IN (3, 5999) OR id < 0",
        "at >= '2026-01-04T11:00:00Z' AND at < '2026-01-04T12:00:00Z'",
        "at BETWEEN TIMESTAMP '2026-01-04 11:00:00' AND TIMESTAMP '2026-01-04 11:20:00'",
        "at > DATE '2026-01-05'",
        "price >= 599.5",
        "price BETWEEN 500 AND 501",
        "name = 'n05000'",
        "name LIKE 'n059%'",
        "rare IS NOT NULL",
    ];
    for is_edited in [false, true] {
        let ids =
            filters.map(|filter| format!("string_agg(id::text, ' ') FILTER (WHERE {filter})"));
        let plain =
            store.text(&format!("SELECT {} FROM t", ids.join(",")), &plain_scan(), Output::Csv);
        for (filter, expected) in filters.iter().zip(plain.lines().last().unwrap().split(',')) {
            let sql = format!("SELECT id FROM t WHERE {filter}");
            assert_eq!(store.rows(&sql), expected, "{filter}");
            assert!(!expected.is_empty() && scanned(&store, &sql) < ROWS - 1, "{filter}");
        }
        // Bounds that a float cannot tell apart rule nothing out.
        assert_eq!(store.rows(&format!("SELECT id FROM t WHERE big = 1{:029}", 5999)), "5999");
        if !is_edited {
            assert_eq!(store.repository.state("t").unwrap().status().head, head);
            edit(&store);
        }
    }
    assert!(store.csv("EXPLAIN SELECT id FROM t WHERE id = 1").contains("statistics skip"));
    store.repository.compact("t").unwrap();
    let state = store.repository.state("t").unwrap();
    assert_eq!(state.indexes().unwrap().len(), 1);
    state.verify().unwrap();
}

#[test]
fn one_odd_cell_in_the_last_row_decides_a_type() {
    let store = store();
    store.change(Repository::append, "t.csv", &format!("{HEADER}007,,,,,,\n"));
    store.repository.compact("t").unwrap();
    assert_eq!(store.rows("SELECT id FROM t WHERE id < '1' OR id = '999'"), "0 999 007");
    assert_eq!(store.rows("SELECT max(id) FROM t@1"), "5999");
}

#[test]
fn a_deterministic_result_does_not_depend_on_how_rows_are_stored() {
    let store = store();
    edit(&store);
    let options = Options { deterministic: true, ..Options::default() };
    let sums = ["SELECT sum(price / 7) FROM t", "SELECT id % 9, avg(price / 7) FROM t GROUP BY 1"];
    let answers = || sums.map(|sql| store.text(sql, &options, Output::Csv));
    let pending = answers();
    store.repository.compact("t").unwrap();
    assert_eq!(answers(), pending);
}
