//! Derived datasets: made, refreshed, kept and replayed.

use cullet_fragments::{Answer, DeriveOptions, Inputs, QueryEngine, Repository};
use serde_json::{Value, json};

use crate::support::{
    READINGS_HEADER, Run, Sandbox, assert_changes, assert_has, column, field, long_tests, readings,
    table,
};

const SALES: &str = "shop,units\n007,3\nNA,4\n007,5\n";
const TOTALS: &str = "SELECT shop, sum(units) AS units FROM sales GROUP BY shop";

fn derive(sandbox: &Sandbox, words: &str, query: &str) -> Run {
    sandbox.cullet(format!("derive {words} --sql")).arg(query)
}

/// A store with `sales`, and `totals` derived from it.
fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.create("sales", SALES);
    derive(&sandbox, "totals --key shop", TOTALS).ok();
    sandbox
}

fn sell(sandbox: &Sandbox, row: &str) -> String {
    field(&sandbox.feed("append sales -", format!("shop,units\n{row}\n")), "head")
}

fn replayed(sandbox: &Sandbox, words: &str) -> Value {
    let report = sandbox.report(format!("verify --recursive {words}"));
    assert_eq!(report["unreplayed"], json!([]));
    report["replayed"].clone()
}

#[test]
fn a_result_says_where_it_came_from_and_follows_its_inputs() {
    let sandbox = shop();
    assert_eq!(sandbox.output("export totals"), "shop,units\n007,8\nNA,4\n");
    let first = field(&sandbox.report("show sales"), "head");
    let origin = &sandbox.report("show totals")["derivation"];
    assert_eq!(origin["query"], TOTALS);
    assert_has(&origin["inputs"][0], json!({"reference": "sales", "head": first}));
    assert_eq!(sandbox.report("derive --refresh totals")["committed"], false);

    let second = sell(&sandbox, "NA,1\nnew,2");
    assert_changes(&sandbox.report("derive --refresh totals"), [1, 1, 0]);
    assert_changes(&sandbox.report("diff totals@1 totals"), [1, 1, 0]);
    sandbox.cullet("show totals").ok().prints(TOTALS).prints(format!("sales = {second}"));
    sandbox.cullet("log totals").ok().prints("version 2, derivation").prints(&first);
    sandbox.report("compact sales");
    assert_eq!(sandbox.report("derive --refresh totals")["committed"], false);

    sandbox.report("rename sales sold");
    sandbox.create("sales", "shop,units\nimpostor,1\n");
    sandbox.feed("append sold -", "shop,units\nnew,0.5\n");
    sandbox.report("derive --refresh totals");
    assert_eq!(sandbox.output("export totals"), "shop,units\n007,8.0\nNA,5.0\nnew,2.5\n");
    assert_eq!(replayed(&sandbox, "totals"), 3);
    let second = field(&sandbox.report("show totals@2"), "head");
    assert_eq!(replayed(&sandbox, &format!("totals --since {second}")), 1);
    sandbox.report("remove sold");
    sandbox.refuses(sandbox.cullet("derive --refresh totals")).says("no longer in this store");
}

#[test]
fn only_a_query_changes_derived_rows() {
    let sandbox = shop();
    for (words, row) in
        [("append", "x,1"), ("upsert", "NA,1"), ("redact", "NA,4"), ("snapshot", "NA,1")]
    {
        let write =
            sandbox.cullet(format!("{words} totals -")).stdin(format!("shop,units\n{row}\n"));
        sandbox.refuses(write).says("a query's result");
    }
    sandbox.refuses(sandbox.cullet("schema totals --add more")).says("a query's result");
    sandbox.refuses(derive(&sandbox, "totals", "SELECT 1")).says("--replace");
    sandbox.refuses(derive(&sandbox, "sales --replace", "SELECT 1")).says("not a derived");
    sandbox.refuses(sandbox.cullet("derive --refresh sales")).says("not a derived");
    sandbox.refuses(derive(&sandbox, "totals --replace", "SELECT * FROM totals")).says("itself");
    sandbox.refuses(derive(&sandbox, "x --key shop", "SELECT * FROM sales")).says("row 2");
    sandbox.refuses(derive(&sandbox, "x", "SELECT 1 / (units - 5) FROM sales")).says("zero");

    sandbox.report("meta totals --title Totals");
    let largest = "SELECT max(UNITS) AS most, shop FROM SALES GROUP BY shop";
    assert_changes(&derive(&sandbox, "totals --replace --key shop", largest).json(), [2, 0, 2]);
    assert_eq!(sandbox.output("get totals --key 007"), "most,shop\n5,007\n");
    let events = sandbox.report("history totals --key 007");
    assert_eq!(events.as_array().unwrap().len(), 3, "{events}");
    sandbox.report("revert totals@2");
    assert_eq!(sandbox.report("show totals")["derivation"]["query"], TOTALS);
    let kinds = column(&sandbox.report("log totals"), "kind");
    assert_eq!(kinds, ["revert", "derivation", "meta", "derivation"]);
    assert_eq!(replayed(&sandbox, "totals"), 2);
}

#[test]
fn json_stays_json() {
    let sandbox = shop();
    let first = r#"{"Id":1,"o":{"a":[1.10,null]},"any":"1","code":"007","day":"2026-03-01"}"#;
    let second = r#"{"Id":2,"o":null,"any":1,"code":"","day":null}"#;
    sandbox.feed("create j - --format ndjson", format!("{first}\n"));
    sandbox.feed("append j - --format ndjson", format!("{second}\n"));
    sandbox.refuses(derive(&sandbox, "copy --key no", "SELECT * FROM j")).says("the columns are");
    derive(&sandbox, "copy --key id", "SELECT * FROM j").ok();
    assert_eq!(sandbox.output("export copy"), format!("{first}\n{second}\n"));
    let described = |name| sandbox.cullet("sql").arg(format!("DESCRIBE {name}")).ok().stdout;
    assert_eq!(described("copy"), described("j"));
    sandbox.feed("append j - --format ndjson", r#"{"Id":3,"o":[]}"#);
    assert_changes(&sandbox.report("derive --refresh copy"), [1, 0, 0]);
    assert_eq!(replayed(&sandbox, "copy"), 2);

    let loose = r#"SELECT '{"a": [ "\u00e9" ]}'->'a' AS a"#;
    derive(&sandbox, "totals --replace", loose).ok();
    assert_eq!(sandbox.output("export totals"), "{\"a\":[\"é\"]}\n");
    derive(&sandbox, "totals --replace --key SHOP", TOTALS).ok();
    assert_eq!(sandbox.output("get totals --key 007"), "shop,units\n007,8\n");
    assert_eq!(replayed(&sandbox, "totals"), 3);
    sandbox.refuses(derive(&sandbox, "x", "SELECT o, 'NaN'::double AS f FROM j")).says("NaN");
}

#[test]
fn a_query_that_could_answer_otherwise_next_time_is_refused() {
    let sandbox = shop();
    for (select, cause) in [
        ("now()", "now"),
        ("current_date", "current_date"),
        ("(SELECT max(random()) FROM sales)", "random"),
        ("version()", "version"),
        ("sum(DISTINCT units / 3.0e0), count(*)", "DISTINCT"),
        ("string_agg(DISTINCT shop, ',')", "DISTINCT"),
    ] {
        sandbox.refuses(derive(&sandbox, "x", &format!("SELECT {select} FROM sales"))).says(cause);
    }
}

#[test]
fn the_same_rows_give_the_same_body_however_they_are_stored() {
    let rows = if long_tests() { 200_000 } else { 18_000 };
    let (whole, pieced) = (Sandbox::new(), Sandbox::new());
    whole.create("r", table(0..rows));
    let odd = "odd,s000,1.5\n";
    pieced.create("r", table(0..7) + odd + &readings(7..rows - 900));
    pieced.feed("redact r -", READINGS_HEADER.to_owned() + odd);
    pieced.feed("append r -", table(rows - 900..rows));
    for words in ["column", "sorted station", "view --name few --where station<'s100'"] {
        pieced.report(format!("index add r {words}"));
    }
    pieced.refuses(derive(&pieced, "x", "SELECT * FROM r.few")).says("is a view");
    let queries = [
        "SELECT sum(reading / 7), stddev(reading), sum(id) FROM r WHERE station > 's001'",
        "SELECT station, avg(reading / 3), first_value(id) FROM r GROUP BY station",
        "SELECT station, id FROM r ORDER BY station LIMIT 50",
        "SELECT sum(x) FROM (SELECT reading / 7 AS x FROM r UNION ALL SELECT id / 3.0e0 FROM r)",
        "SELECT id FROM r WHERE station < 's100' UNION ALL SELECT -id FROM r WHERE station > 's400'",
        "SELECT a.id, b.id AS other FROM r a JOIN r b USING (station) WHERE b.id < 20",
    ];
    for (query, n) in queries.into_iter().zip(0..) {
        let [one, other] = [&whole, &pieced].map(|it| derive(it, &format!("d{n}"), query).json());
        assert_eq!(one["body"], other["body"], "{query}");
    }
}

#[test]
fn inputs_outlive_pruning_and_removal_until_what_was_derived_is_gone() {
    let sandbox = shop();
    let input = sell(&sandbox, "NA,1");
    sandbox.report("derive --refresh totals");
    derive(&sandbox, "best", r#"SELECT max(units) AS units FROM "totals@2""#).ok();
    sandbox.feed("snapshot sales - --allow-mass-removal", "shop,units\nother,1\n");
    sandbox.cullet("prune sales --keep 1").ok().says("that totals was derived from");
    sandbox.report("gc");
    assert_eq!(replayed(&sandbox, "totals"), 2);

    for name in ["sales", "totals"] {
        sandbox.cullet(format!("remove {name} --grace 0s")).ok().says("that best was derived");
    }
    sandbox.report("gc");
    sandbox.report("fsck");
    assert_eq!(sandbox.report("derive --refresh best")["committed"], false);
    let report = sandbox.report("verify best --recursive");
    assert_eq!(column(&report["inputs"], "reference"), ["totals@2", "sales"]);
    assert_eq!(report["replayed"], 2);
    assert_eq!(sandbox.output(format!("export {input}")), format!("{SALES}NA,1\n"));
    sandbox.report(format!("verify {input}"));

    sandbox.report("remove best --grace 0s");
    assert_eq!(sandbox.report("gc")["kept_blocks"], 0);
}

#[test]
fn an_archive_holds_no_input_and_is_replayed_once_they_arrive() {
    let (publisher, reader) = (shop(), Sandbox::new());
    sell(&publisher, "later,1");
    let [totals, sales] = ["totals", "sales --history"]
        .map(|words| publisher.cullet(format!("export {words} --format car")).ok().stdout);
    assert!(memchr::memmem::find(&totals, b"007,3").is_none());
    reader.report("init");
    reader.feed("import - --name totals", totals);
    reader.report("gc");
    reader.report("fsck");
    reader.cullet("verify totals").ok().prints("its query was not run again");
    reader.cullet("verify totals --recursive").exits(1).says("not in this store");
    reader.feed("import - --name theirs", sales);
    assert_eq!(replayed(&reader, "totals"), 1);
}

type Doctor = fn(&mut Answer);

/// The real engine, with a change to what it answers.
struct Doctored<E, F>(E, F, Option<&'static str>);

impl<E: QueryEngine, F: Fn(&mut Answer)> QueryEngine for Doctored<E, F> {
    fn version(&self) -> &str {
        self.2.unwrap_or(self.0.version())
    }

    fn run(&self, query: &str, inputs: Option<Inputs>) -> cullet_fragments::Result<Answer> {
        let mut answer = self.0.run(query, inputs)?;
        self.1(&mut answer);
        Ok(answer)
    }
}

fn replace(answer: &mut Answer, from: &str, to: &str) {
    let rows: Vec<u8> = answer.rows.by_ref().flat_map(Result::unwrap).collect();
    let rows = String::from_utf8(rows).unwrap().replace(from, to);
    answer.rows = Box::new([Ok(rows.into_bytes())].into_iter());
}

/// Stores a wrong `totals`, which the store's own key signs like any other.
fn doctor(sandbox: &Sandbox, change: Doctor, engine: Option<&'static str>) {
    let repository = Repository::open(&sandbox.store()).unwrap();
    let engine = Doctored(cullet_query::query_engine(&repository), change, engine);
    let options = DeriveOptions { replace: true, ..DeriveOptions::default() };
    repository.derive("totals", TOTALS, &engine, &options).unwrap();
}

#[test]
fn a_doctored_and_signed_result_passes_only_the_check_that_says_it_did_not_replay() {
    let forgeries: [(Doctor, &str); 4] = [
        (|it| replace(it, "NA,4", "NA,5"), "its row 1 is not the one that its query gives"),
        (|it| replace(it, "NA,4\n", ""), "more than its 1 rows"),
        (|it| replace(it, "NA,4\n", "NA,4\nx,0\n"), "its row 2"),
        (|it| it.columns[1].name = "profit".to_owned(), "its columns"),
    ];
    for (change, cause) in forgeries {
        let sandbox = Sandbox::new();
        sandbox.create("sales", SALES);
        doctor(&sandbox, change, None);
        assert_eq!(sandbox.report("verify totals")["unreplayed"][0]["derived"], true);
        sandbox.cullet("verify totals").ok().prints("its query was not run again");
        sandbox.cullet("verify totals --recursive").exits(3).says(cause);
    }
}

#[test]
fn a_doctored_row_is_found_in_history_and_beneath_an_honest_result() {
    let sandbox = shop();
    doctor(&sandbox, |it| replace(it, "NA,4", "NA,5"), None);
    let forged = field(&sandbox.report("show totals"), "head");
    derive(&sandbox, "all", "SELECT sum(units) AS units FROM totals").ok();
    sell(&sandbox, "NA,1");
    sandbox.report("derive --refresh totals");
    for name in ["all", "totals"] {
        sandbox.cullet(format!("verify {name} --recursive")).exits(3).says(&forged);
    }
    assert_eq!(replayed(&sandbox, "totals@1"), 1);
}

#[test]
fn another_engines_result_passes_only_if_it_is_the_same() {
    let sandbox = shop();
    doctor(&sandbox, |_| {}, Some("older"));
    assert_eq!(replayed(&sandbox, "totals"), 2);
    doctor(&sandbox, |it| replace(it, "NA,4", "NA,5"), Some("oldest"));
    sandbox.cullet("verify totals --recursive").exits(1).says("oldest");
}

#[test]
fn an_input_that_is_collected_while_the_query_runs_fails_the_derivation() {
    let sandbox = Sandbox::new();
    sandbox.create("sales", SALES);
    let repository = Repository::open(&sandbox.store()).unwrap();
    let collect = |answer: &mut Answer| {
        replace(answer, "\n", "\n");
        repository.remove("sales", std::time::Duration::ZERO).unwrap();
        repository.gc(false).unwrap();
    };
    let engine = Doctored(cullet_query::query_engine(&repository), collect, None);
    let refusal = repository.derive("totals", TOTALS, &engine, &DeriveOptions::default());
    assert!(refusal.unwrap_err().to_string().contains("no longer whole"));
    assert_eq!(sandbox.report("list"), json!([]));
}
