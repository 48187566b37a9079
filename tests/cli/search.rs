//! `search`, and the kinds of index as the command line adds them.

use serde_json::json;

use crate::support::{Sandbox, column};

#[test]
fn search_prints_the_best_rows_first() {
    let sandbox = Sandbox::new();
    sandbox.create("papers", "year,title\n1990,A history of glass\n2001,Sand\n");
    sandbox.report("index add papers text title");
    sandbox.feed("append papers -", "year,title\n2020,Glass\n");
    let both = "year,title\n2020,Glass\n1990,A history of glass\n";
    assert_eq!(sandbox.output("search papers GLASS"), both);
    assert_eq!(sandbox.output("search papers 1990"), "year,title\n");
    let first = sandbox.output("search papers@1 glass sand --any -n 1 --format ndjson");
    assert_eq!(first, "{\"year\":\"2001\",\"title\":\"Sand\"}\n");
    let found = sandbox.report("search papers glass");
    assert_eq!(column(&found["hits"], "position"), [json!(2), json!(0)]);
    sandbox.report("index add papers view title --name new --where year>2000");
    sandbox.report("compact papers");
    assert_eq!(sandbox.output("search papers glass"), both);
    sandbox.report("verify papers");
}

#[test]
fn a_column_whose_name_holds_a_comma_can_be_searched_and_be_a_derived_key() {
    let sandbox = Sandbox::new();
    sandbox.create("t", "\"a,b\",c\nglass,sand\nsand,glass\n");
    assert_eq!(sandbox.output("search t glass --columns \"a,b\""), "\"a,b\",c\nglass,sand\n");
    sandbox.cullet("derive d --key \"a,b\" --sql").arg("SELECT * FROM t").ok();
    assert_eq!(sandbox.report("show d")["key"], serde_json::json!(["a,b"]));
}
