//! Tables as people save them, and the ones that must be refused.

use super::*;

const CLEAN: &str = "town,mm\nZürich,4.5\nOslo,\n";

fn csv(bytes: impl AsRef<[u8]>) -> Case {
    file("rain.csv", bytes)
}

#[test]
fn ordinary_spellings_give_the_clean_file_in_a_first_or_later_batch() {
    for text in [
        CLEAN,
        "town,mm\r\nZürich,4.5\r\nOslo,\r\n",
        "town,mm\rZürich,4.5\rOslo,\r",
        "town,mm\r\r\nZürich,4.5\r\r\nOslo,\r\r\n",
        "town,mm\nZürich,4.5\r\nOslo,",
        "\u{feff}\"town\",\"mm\"\n\"Zürich\",\"4.5\"\n\"Oslo\",\n",
        "\u{feff}\"\u{feff}town\",mm\nZürich,4.5\nOslo,\n",
        "town;mm\nZürich;4.5\nOslo;\n",
        "\"town\";\"mm\"\n\"Zürich\";4.5\n\"Oslo\";\n",
        "town\tmm\nZürich\t4.5\nOslo\t\n",
        "town|mm\nZürich|4.5\nOslo|\n",
        "sep=^\r\ntown^mm\r\nZürich^4.5\r\nOslo^\r\n",
        "\"sep=;\"\ntown;mm\nZürich;4.5\nOslo;\n",
        "\n\ntown,mm\n\nZürich,4.5\n  \n,\nOslo,\n,,,\n\n",
        "town,mm,,\nZürich,4.5,,\nOslo,,,\"\"\n",
        ",,\n,town,mm\n,Zürich,4.5\n,Oslo,\n",
        "town,,mm\nZürich,,4.5\nOslo,,\n",
        "Rain,\n,\ntown,mm\nZürich,4.5\nOslo,\n",
        "# Exported today\n# by hand\ntown,mm\nZürich,4.5\nOslo,\n",
        "Rain, daily, 2026;\ntown;mm\nZürich;4.5\nOslo;\n",
        "\"Rain, daily\"\n\ntown\tmm\nZürich\t4.5\nOslo\t\n",
    ] {
        csv(text).gives(CLEAN);
        csv(text).onto(table("town,mm")).gives(CLEAN);
    }
}

#[test]
fn guesses_and_skips_are_reported() {
    assert!(csv(CLEAN).gives(CLEAN).messages().is_empty());
    let read = csv("Rain \x1b[2J;;\n;;\ntown;mm;\nZürich;4.5;\n;;\nOslo;;\n").read();
    assert_eq!(read.notes.skipped_title(), ["Rain \x1b[2J"]);
    assert_eq!(read.lines, [4, 6]);
    assert_eq!(
        read.notes.messages(),
        [
            "took semicolon for the delimiter; --delimiter sets it",
            "skipped above the header: \"Rain \\u{1b}[2J\"",
            "skipped 2 empty rows; --exact keeps rows of nulls",
            "skipped 1 empty, unnamed column",
        ]
    );
    assert!(csv("1,2.5\n3,4\n").read().notes.messages()[0].contains("--no-header"));
}

#[test]
fn what_is_kept_but_may_surprise_is_pointed_out() {
    let quoted = csv("\"a\",\"b\"\n\"1\",\"\"\n").gives("a,b\n1,\"\"\n");
    assert!(quoted.messages()[0].contains("--empty-is-null"));
    let spaced = csv("a, b\n1, 2\n").onto(table("a,b")).gives("a,b\n1, 2\n");
    assert!(spaced.messages()[1].contains("a space follows"));
    csv("a, b\n1, \"x, y\"\n").is_refused(&["line 2, column \" b\"", "a space before a quote"]);
}

#[test]
fn other_kinds_of_file_do_not_pass_for_one_column() {
    csv("```csv\na\n1\n```\n").is_refused(&["line 1", "code fence"]);
    csv("<!DOCTYPE html>\n<p>Not found</p>\n").is_refused(&["web page"]);
    csv(write(&table("a"), b"1\n", Format::Xlsx).unwrap()).is_refused(&["--format xlsx"]);
    csv("<html>\n1\n").exact().gives("<html>\n1\n");
}

#[test]
fn cell_text_is_never_rewritten() {
    let body = "a,b\n 007 ,1.10\nNA,\"\"\n\"x\r\ny\",\" \"\"q\"\" \"\n\"\",\"\"\n";
    csv(body).gives(body);
    csv("part,n\n5\" nail,1\n6\" bolt,\"2\"\n")
        .gives("part,n\n\"5\"\" nail\",1\n\"6\"\" bolt\",2\n");
    csv("a;b\n1,5;2,5\n").gives("a,b\n\"1,5\",\"2,5\"\n");
    csv("a,b\n1,\"\"\n\"\",\"\"\n").with(|it| it.empty_is_null = true).gives("a,b\n1,\n");
}

#[test]
fn an_empty_line_in_one_column_is_a_null() {
    csv("a\r\n1\r\n\r\n\"\"\r\n\r\n").gives("a\n1\n\n\"\"\n\n");
    csv("a,\n1,\n,\n").gives("a\n1\n\n");
    csv("note\nx;y\nz\n").gives("note\nx;y\nz\n");
}

#[test]
fn a_data_frames_index_is_a_column_and_no_title() {
    csv(",value\nx,y\nz,w\n").gives("\"\",value\nx,y\nz,w\n");
    csv(",a,b\n0,1,2\n").onto(table(",a,b")).gives("\"\",a,b\n0,1,2\n");
}

#[test]
fn the_delimiter_is_the_one_that_fits() {
    csv("name;price, EUR\nnut;1,5\nbolt;2\n").gives("name,\"price, EUR\"\nnut,\"1,5\"\nbolt,2\n");
    csv("a,b\n1,x;y\n2,p;q\n").gives("a,b\n1,x;y\n2,p;q\n");
    csv("id,x|y,z\n1,2|3,4\n5,6|7,8\n").is_refused(&["comma or pipe"]);
    file("t.tsv", "a,b\tc\n1,2\t3\n").gives("\"a,b\",c\n\"1,2\",3\n");
    file("t.tsv", "a,b\n1,2\n").gives("a,b\n1,2\n");
    csv("a;b\n1;2\n").with(|it| it.delimiter = "comma".parse().ok()).gives("a;b\n1;2\n");
    assert!("\"".parse::<Delimiter>().is_err());
}

#[test]
fn a_ragged_file_is_never_tidied_into_a_valid_one() {
    csv("id,cost\n1,950\n2,1,200\n").is_refused(&["line 3", "3 fields where the header has 2"]);
    csv("id,cost\n1\n2,3\n").is_refused(&["line 2", "1 field where"]);
    csv("a,b\n1,2,3\n4,5,6\n").is_refused(&["line 2", "--columns"]);
    csv("a,b\n1,x;y\n2,p,3;q\n").is_refused(&["line 3"]);
    csv("name\nAnn\nLee,Bo\n").is_refused(&["line 3"]);
    csv("name\nLee, Bo\nKim, Jo\n").is_refused(&["line 2"]);
    csv("price\n1,5\n2,7\n").is_refused(&["line 2"]);
    csv("Rain\n\na,b\n1,2\n3\n").is_refused(&["line 5"]);
    csv("a,b,\n1,2,\n3,4,5\n").is_refused(&["line 3", "field 3", "no name"]);
    csv("Place,,Rain\ntown,id,mm\nOslo,1,2\n").is_refused(&["line 2", "--skip-rows"]);
}

#[test]
fn bad_text_is_refused_with_its_line_and_column() {
    csv("id,part\n1,\"a\nb\"\n2,\"washer\n3,nut\n")
        .is_refused(&["line 4, column \"part\"", "never closed"]);
    csv("id,part\n1,\"washer\n2,\"nut\"\n")
        .is_refused(&["line 2, column \"part\"", "never closed"]);
    csv("id,part\n1,\"5\" nail\"\n").is_refused(&["line 2, column \"part\"", "closing quote"]);
    csv(b"id,range\n1,dry\n2,40\xb0\n").is_refused(&["line 3, column \"range\"", "--encoding"]);
    csv(b"id,\xb0C\n").is_refused(&["line 1", "--encoding"]);
    csv("\"id,part\n1,2\n").is_refused(&["line 1", "never closed"]);
    csv("i\0d\0,\0x\0\n\0").is_refused(&["line 1", "utf-16le"]);
    csv("site,depth,depth\n").is_refused(&["line 1, column \"depth\"", "repeated"]);
    csv("").is_refused(&["rain.csv: the file is empty"]);
    csv("\n\n").onto(table("a,b")).is_refused(&["the file is empty"]);
}

#[test]
fn later_batches_are_matched_by_name() {
    let later = |text| csv(text).onto(table("town,mm"));
    later("mm,town\n4.5,Zürich\n,Oslo\n").gives(CLEAN);
    let notes = later("MM ; Town\n4.5;Zürich\n;Oslo\n").gives(CLEAN);
    assert!(notes.messages().contains(&"read column \"MM \" as \"mm\"".to_owned()));
    later("town,mm").gives("town,mm\n");
    later("town,mm,wind\n").is_refused(&["line 1, column \"wind\"", "no such column"]);
    later("town\nOslo\n").is_refused(&["line 1, column \"mm\"", "lacks"]);
    later("town,mm,mm\n").is_refused(&["column \"mm\"", "repeated"]);
    later("town,MM,Mm\n").is_refused(&["column \"MM\""]);
    later("Oslo,3\n").is_refused(&["line 1", "--no-header"]);
    later("Town,mm\n").exact().is_refused(&["column \"Town\""]);
    csv("A,a\n1,2\n").onto(table("a,A")).gives("a,A\n2,1\n");
}

#[test]
fn flags_settle_the_header() {
    let named = |text| csv(text).with(|it| it.columns = Some(names("x,y,z")));
    named("a,b\n1,2,3\n").gives("x,y,z\n1,2,3\n");
    named("a;b\n").gives("x,y,z\n");
    named("1;2;3,5\n").with(|it| it.no_header = true).gives("x,y,z\n1,2,\"3,5\"\n");
    named("Rain\na,b,c\n1,2,3\n").is_refused(&["line 2", "--skip-rows 1"]);
    named("Rain\na,b,c\n1,2,3\n").with(|it| it.skip_rows = Some(1)).gives("x,y,z\n1,2,3\n");

    let headless = |text| csv(text).with(|it| it.no_header = true);
    headless("1,\n3,4\n").gives("column1,column2\n1,\n3,4\n");
    headless("\n1,2\n").gives("column1,column2\n1,2\n");
    headless("Zürich,4.5\nOslo,\n").onto(table("town,mm")).gives(CLEAN);
    headless("").onto(table("town,mm")).gives("town,mm\n");
    headless("\n1\n").onto(table("a")).gives("a\n\n1\n");

    let skipping =
        csv("Source,EIA\ntown,mm\nZürich,4.5\nOslo,\n").with(|it| it.skip_rows = Some(1));
    assert_eq!(skipping.gives(CLEAN).skipped_title(), ["Source, EIA"]);
    csv(CLEAN).with(|it| it.pointer = Some("/a".into())).is_refused(&["--pointer does not apply"]);
}

#[test]
fn exact_guesses_and_tidies_nothing() {
    for body in ["a;b\n1;2\n", "Rain,\"\"\na,b\n,\n", "sep=;\nx\n"] {
        assert!(csv(body).exact().gives(body).messages().is_empty());
    }
    csv("a,b\n\n").exact().is_refused(&["line 2"]);
}

#[test]
fn encodings_come_from_a_mark_or_the_flag() {
    let units = || "\u{feff}town\tmm\r\nZürich\t4.5\r\nOslo\t\r\n".encode_utf16();
    let little: Vec<_> = units().flat_map(u16::to_le_bytes).collect();
    assert!(csv(&little).gives(CLEAN).messages()[0].contains("UTF-16LE"));
    csv(units().flat_map(u16::to_be_bytes).collect::<Vec<_>>()).gives(CLEAN);
    csv([&little[..], b"x\0\t\0\0\xd8\n\0"].concat()).is_refused(&["line 4, column \"mm\""]);

    let encoded =
        |label: &str, bytes: &[u8]| csv(bytes).with(|it| it.encoding = Some(label.into()));
    encoded("latin1", b"town,mm\nZ\xfcrich,4.5\nOslo,\n").gives(CLEAN);
    encoded("latin1", format!("\u{feff}{CLEAN}").as_bytes()).gives(CLEAN);
    encoded("shift_jis", b"a,b\n\x83\x7c,\x95\x5c\n").gives("a,b\nポ,表\n");
    encoded("shift_jis", b"a,b\n1,\x83").is_refused(&["line 2"]);
    encoded("klingon", b"a\n").is_refused(&["no known encoding"]);
}
