//! Files that can be read in two ways: the cells settle it, or the file is refused.

use super::*;

fn csv(bytes: impl AsRef<[u8]>) -> Case {
    file("t.csv", bytes)
}

fn headless(text: &str) -> Case {
    csv(text).with(|it| it.no_header = true)
}

#[test]
fn two_delimiters_that_both_fit_are_refused() {
    const BOTH: &[&str] = &["line 1", "could be comma or", "--delimiter"];
    for text in [
        "Artikel;Preis, EUR\nApfel;1,50\nBirne;2,30\n",
        "Artikel\tPreis, EUR\nApfel\t1,50\n",
        "Zeit;Wert[m,s]\n1;1,5\n",
        "Preis, EUR;Menge, kg\n1,5;2,5\n",
        "Name,Vorname;Ort,Land\nMeier,Hans;Bonn,DE\n",
        "id,r;g;b\n1,255;0;0\n",
        "Artikel;Preis, EUR\nApfel;1,50\nBirne;2,30\nKiwi;2,30;x\n",
    ] {
        csv(text).is_refused(BOTH);
    }
    for text in ["1;1,5\n", "1,5;2,5;3,5\n", "1,234,567\t2,345,678\n"] {
        headless(text).is_refused(BOTH);
    }
    headless("1;1,5\n").onto(table("a,b")).is_refused(&["comma or semicolon"]);
    headless("1;1,5\n")
        .with(|it| it.delimiter = ";".parse().ok())
        .gives("column1,column2\n1,\"1,5\"\n");
}

#[test]
fn quotes_the_dataset_or_the_cells_settle_a_tie() {
    let prices = "Artikel,\"Preis, EUR\"\nApfel,\"1,50\"\n";
    csv("Artikel;\"Preis, EUR\"\nApfel;\"1,50\"\n").gives(prices);
    let layout = csv(prices).read().layout;
    csv("artikel;Preis, EUR\nApfel;1,50\n").onto(layout).gives(prices);
    headless("1;2;1,5\n").onto(table("a,b,c")).gives("a,b,c\n1,2,\"1,5\"\n");
    csv("Nr;Art;Ort;Preis, EUR\n1;a;x;1,50\n2;b;y;2,30\n")
        .gives("Nr,Art,Ort,\"Preis, EUR\"\n1,a,x,\"1,50\"\n2,b,y,\"2,30\"\n");
    for text in ["id,name,x|y,z\n1,a,2|3,4\n5,b,6|7,8\n", "id,tags\n1,a;b\n2,c;d\n"] {
        csv(text).gives(text);
    }
    headless("1,Ann,a;b,x\n2,Bob,c;d,y\n")
        .gives("column1,column2,column3,column4\n1,Ann,a;b,x\n2,Bob,c;d,y\n");
}

#[test]
fn a_header_or_a_row_is_not_taken_for_a_title() {
    for text in [
        "name\nSmith,John\nDoe,Jane\n",
        "Full name\nSmith,John\nDoe,Jane\n",
        "tags\nred\nblue\nred;green\nblue;green\n",
        "tags\nred|green|blue\ncat|dog|fish\n",
        "name,\nAnn,\nBob,\nCy,check\nDi,\n",
        "name,\nAnn,\n,\nCy,check\n",
        "Report\n,total\nnorth,12\nsouth,13\n",
        "Report\n;total\nnorth;12\n",
        "id,,\n1,a,b\n",
        "Sample id,,,\n1,a,b,c\n2,d,e,f\n",
        "price\n1;5\n2;7\n",
    ] {
        csv(text).is_refused(&["--skip-rows"]);
    }
    let skipping = |rows, text| csv(text).with(|it| it.skip_rows = Some(rows));
    skipping(0, "tags\nred;green\nblue;green\n").gives("tags\nred;green\nblue;green\n");
    skipping(1, "Report\n,total\nnorth,12\n").gives("\"\",total\nnorth,12\n");
    skipping(3, "a,b\n1,2\n").is_refused(&["--skip-rows 3 skips the whole file"]);
    csv("Report\n,total\nnorth,12\n").onto(table(",total")).gives("\"\",total\nnorth,12\n");
    let tags = "tags\nred\nblue\nred;green\nblue;red\ngreen\n";
    csv(tags).gives(tags);
}

#[test]
fn a_title_that_the_cells_bear_out_is_skipped() {
    for (title, body) in [
        ("Rain\n", "Town,Rain\nOslo,4.5\n"),
        ("Visits\n", "Name,Day\nAnn,2026-03-01\n"),
        ("Staff\n", "name,city\nAnn,Oslo\n"),
        ("Staff\n\n", "Name,City\nAnn,Oslo\n"),
        ("Staff\n\n", "Name,City\n"),
        ("Staff in 2026,\n", "Name,City\nAnn,Oslo\n"),
        ("Staff list\n", "Name,City,Role\nAnn,Oslo,Cook\n"),
        ("Staff\n", "Name,City,Role,Team\nAnn,Oslo,Cook,Red\n"),
        ("Total population\n", "Country,2025,2026\nNorway,5.5,5.6\n"),
    ] {
        for delimiter in [",", ";"] {
            let notes = csv(format!("{title}{body}").replace(',', delimiter)).gives(body);
            assert_eq!(notes.skipped_title().len(), 1);
        }
    }
}

#[test]
fn the_seams_of_joined_files_are_not_stored() {
    for (text, cause) in [
        ("a,b\n1,2\na,b\n3,4\n", "the header again"),
        ("a,b\n1,2\nb,a\n4,3\n", "the header again"),
        ("a;b\r\n1;2\r\n\"a\";\"b\"\r\n", "the header again"),
        ("\u{feff}a,b\n1,2\n\u{feff}a,b\n3,4\n", "byte-order mark"),
        ("a,b\r1,2\r\u{feff}\"b\",\"a\"\r", "byte-order mark"),
    ] {
        csv(text).is_refused(&["line 3", cause, "--exact"]);
        csv(text).onto(table("b,a")).is_refused(&["line 3", cause]);
    }
    csv("a\n1\n\u{feff}a\n").is_refused(&["line 3", "byte-order mark"]);
    for text in ["a,b\n1,2\n", "B;A\n1;2\n"] {
        headless(text).onto(table("a,b")).is_refused(&["line 1", "leave out --no-header"]);
    }
    headless("1,2\na,b\n").onto(table("a,b")).is_refused(&["line 2", "the header again"]);
    csv("a,b\na,b\n\u{feff}1,2\n").exact().gives("a,b\na,b\n\u{feff}1,2\n");
    for text in ["word\nword\n", "a,b\n1,\"x\n\u{feff}y\"\n2,\u{feff}z\na,c\n"] {
        csv(text).gives(text);
    }
}

#[test]
fn a_last_ctrl_z_is_named_and_never_stored() {
    for text in
        ["a,b\n1,2\n\x1a", "a,b\n1,2\n\x1a\n", "a,b\n1,2\x1a", "a,b\n1,\"2\"\x1a", "a\n\x1a"]
    {
        csv(text).is_refused(&["Ctrl-Z"]);
    }
    file("t.jsonl", "1\n\x1a").is_refused(&["Ctrl-Z"]);
    file("t.json", "[1]\n\x1a").is_refused(&["Ctrl-Z"]);
}

#[test]
fn a_ragged_row_names_the_flags_that_may_mend_it() {
    csv("Rain, daily\ntown;mm\nOslo;4\n").is_refused(&["--delimiter semicolon", "--skip-rows"]);
    csv("a,b,c\nx,y\n1,2\n").is_refused(&["line 2", "--skip-rows or --delimiter"]);
}

#[test]
fn json_does_not_pass_for_a_table() {
    for text in ["{\"a\":1}\n{\"a\":2}\n", "{\"a\":1,\"b\":2}", "[\n1\n]\n", "[1,2]\n[3,4]\n"] {
        csv(text).is_refused(&["line 1", "--format ndjson"]);
    }
    csv("[id],[name]\n1,a\n").gives("[id],[name]\n1,a\n");
}

#[test]
fn every_batch_that_quotes_all_its_cells_is_told_of_empty_is_null() {
    let text = format!("\"a\",\"b\"\n{}\"1\",\"\"\n", "\"1\",\"2\"\n".repeat(200));
    for case in [csv(&text), csv(&text).onto(table("b,a")), headless(&text)] {
        assert!(case.read().notes.messages()[0].contains("--empty-is-null"));
    }
    for text in ["\"a\",\"b\"\n1,\"\"\n", "\"a\",\"b\"\n\"1\",\"x\"\"y\"\n"] {
        assert!(csv(text).onto(table("a,b")).read().notes.messages().is_empty());
    }
}

#[test]
fn an_accent_matches_whether_or_not_it_is_composed() {
    csv("Cafe\u{301},n\ne\u{301},1\n").onto(table("café,n")).gives("café,n\ne\u{301},1\n");
    csv("café\n1\n").onto(table("cafe\u{301}")).gives("cafe\u{301}\n1\n");
}

#[test]
fn totals_units_and_a_title_above_one_column_are_stored_but_pointed_out() {
    for (text, doubt) in [
        ("town,mm\nOslo,1\nBonn,2\nTotal,3\n", Some("looks like a total")),
        ("town,mm\nTotal,3\nOslo,1\nBonn,2\n", None),
        ("town,rain\n,mm\nOslo,1\nBonn,2\n", Some("row of units")),
        ("id,rain\n1,NA\n2,1\n3,2\n", None),
        ("Staff list\n\nname\nAnn\n", Some("looks like a title")),
        ("# Exported: today\nname\nAnn\n", Some("looks like a title")),
        ("Full name\nAnn\n\nBob\n", None),
    ] {
        let messages = csv(text).gives(text).messages();
        assert_eq!(messages.len(), usize::from(doubt.is_some()), "{messages:?}");
        assert!(messages.iter().zip(doubt).all(|(message, doubt)| message.contains(doubt)));
        assert!(csv(text).exact().gives(text).messages().is_empty());
    }
}
