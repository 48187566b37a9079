//! Workbooks, as another library writes them.

use rust_xlsxwriter::{ExcelDateTime, Format as Style, Workbook, Worksheet};

use super::*;

fn workbook(fills: &[&dyn Fn(&mut Worksheet)]) -> Case {
    let mut workbook = Workbook::new();
    for fill in fills {
        fill(workbook.add_worksheet());
    }
    file("book.xlsx", workbook.save_to_buffer().unwrap())
}

fn small_table(sheet: &mut Worksheet) {
    sheet.write_row_matrix(0, 0, [["a", "b"], ["1", "x"]]).unwrap();
}

#[test]
fn values_are_read_as_text_that_loses_nothing() {
    let fill = |sheet: &mut Worksheet| {
        let style = |code: &str| Style::new().set_num_format(code);
        let moment = |text| ExcelDateTime::parse_from_str(text).unwrap();
        sheet.write_column(0, 0, ["value", " 007", "a,\"b\"\nc"]).unwrap();
        sheet.write_column(3, 0, [1200.0, -0.1]).unwrap();
        sheet.write(5, 0, true).unwrap();
        sheet.write_with_format(6, 0, 420, &style("00000")).unwrap();
        sheet.write_with_format(7, 0, 1.239, &style("0.00")).unwrap();
        sheet.write_with_format(8, 0, moment("2026-03-01"), &style("dd/mm/yyyy")).unwrap();
        sheet
            .write_with_format(9, 0, moment("2026-03-01"), &Style::new().set_num_format_index(22))
            .unwrap();
        sheet.write_with_format(10, 0, moment("2026-03-01T23:59:59.5"), &style("d mmm")).unwrap();
        sheet.write_with_format(11, 0, moment("08:30:00"), &style("hh:mm")).unwrap();
        sheet.write_with_format(12, 0, 1.5, &style("[h]:mm")).unwrap();
        sheet.write_formula(14, 0, "=1+2").unwrap().set_formula_result(14, 0, "3");
        sheet.write_blank(20, 3, &style("0")).unwrap();
    };
    workbook(&[&fill]).gives(
        "value\n 007\n\"a,\"\"b\"\"\nc\"\n1200\n-0.1\nTRUE\n00420\n1.239\n2026-03-01\n\
         2026-03-01T00:00:00\n2026-03-01T23:59:59.500\n08:30:00\n36:00:00\n\n3\n",
    );
}

#[test]
fn titles_and_margins_are_skipped_and_lines_are_the_sheets_rows() {
    let fill = |sheet: &mut Worksheet| {
        sheet.write(0, 1, "Rain").unwrap();
        sheet.write_row_matrix(2, 1, [["a", "b"], ["1\n2", "x"], ["", ""], ["3", ""]]).unwrap();
    };
    let read = workbook(&[&fill]).read();
    assert_eq!((read.body().as_str(), read.lines), ("a,b\n\"1\n2\",x\n3,\n", vec![4, 6]));
    assert_eq!(read.notes.skipped_title(), ["Rain"]);

    let stray = |sheet: &mut Worksheet| {
        fill(sheet);
        sheet.write(6, 4, "note").unwrap();
    };
    workbook(&[&stray]).is_refused(&["line 7", "field 5"]);
}

#[test]
fn a_choice_of_sheets_is_left_to_the_user() {
    let notes = |sheet: &mut Worksheet| drop(sheet.set_name("Notes").unwrap().write(0, 0, "hi"));
    workbook(&[&|_| (), &small_table]).gives("a,b\n1,x\n");
    let both = workbook(&[&notes, &small_table]);
    both.is_refused(&["--sheet", "\"Notes\", \"Sheet2\""]);
    both.clone().with(|it| it.sheet = Some("sheet2".into())).onto(table("b,a")).gives("b,a\nx,1\n");
    both.with(|it| it.sheet = Some("Data".into())).is_refused(&["no sheet \"Data\""]);
    file("book.xlsx", "a,b\n").is_refused(&["not a readable xlsx"]);
    file("book.xlsx", "").is_refused(&["the file is empty"]);
}

#[test]
fn a_formula_without_a_result_is_no_empty_cell() {
    let fill = |sheet: &mut Worksheet| {
        small_table(sheet);
        sheet.set_formula_result_default("").write_formula(2, 1, "=A2").unwrap();
    };
    let with_empty_text = workbook(&[&fill]);
    with_empty_text.is_refused(&["cell B3", "no saved result"]);
    let calculated = edited(&with_empty_text, FULL_CALCULATION);
    calculated.gives("a,b\n1,x\n,\"\"\n");
    edited(&calculated, r#" t="str""#).is_refused(&["line 3", "cell B3", "no saved result"]);
}

const FULL_CALCULATION: &str = r#" fullCalcOnLoad="1""#;

/// The workbook without `unwanted` in its XML.
fn edited(case: &Case, unwanted: &str) -> Case {
    let mut parts = zip::ZipArchive::new(io::Cursor::new(&case.bytes)).unwrap();
    let mut edited = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    for place in 0..parts.len() {
        let part = parts.by_index(place).unwrap();
        edited.start_file(part.name().unwrap(), zip::write::SimpleFileOptions::default()).unwrap();
        let xml = io::read_to_string(part).unwrap().replace(unwanted, "");
        io::copy(&mut xml.as_bytes(), &mut edited).unwrap();
    }
    file("book.xlsx", edited.finish().unwrap().into_inner())
}

#[test]
fn the_zero_of_a_formula_that_was_never_calculated_is_no_result() {
    let fill = |sheet: &mut Worksheet| {
        sheet.write_row(0, 0, ["a", "b"]).unwrap().write(1, 0, 0).unwrap();
        sheet.write_formula(1, 1, "=A2+1").unwrap();
    };
    let uncalculated = workbook(&[&fill]);
    uncalculated.is_refused(&["line 2", "cell B2", "recalculate", "--exact"]);
    edited(&uncalculated, FULL_CALCULATION).gives("a,b\n0,0\n");
    uncalculated.exact().gives("a,b\n0,0\n");
}

#[test]
fn a_number_format_keeps_a_codes_zeros_and_a_sum_of_hours() {
    let zip = "[<=99999]00000;00000\\-0000";
    for (code, number, text) in [
        ("00000-0000", 21_340_001.0, "02134-0001"),
        ("\\(000\\)\\ 000\\-0000", 301_234_567.0, "(030) 123-4567"),
        ("\"ID-\"0000;@", 42.0, "ID-0042"),
        ("[Red]000_)", 12_345.0, "12345"),
        (zip, 2134.0, "02134"),
        (zip, 21_340_001.0, "02134-0001"),
        ("000", 1.5, "1.5"),
        ("#,##0", 1234.0, "1234"),
        ("0\" kg\"", 5.0, "5"),
        ("00%", 1.0, "1"),
        ("h:mm", 1.5, "36:00:00"),
        ("[$-x-systime]mm:ss", 1.0, "24:00:00"),
        ("h:mm", 46_082.5, "2026-03-01T12:00:00"),
    ] {
        let fill = |sheet: &mut Worksheet| {
            let style = Style::new().set_num_format(code);
            sheet.write(0, 0, "a").unwrap().write_with_format(1, 0, number, &style).unwrap();
        };
        workbook(&[&fill]).gives(&format!("a\n{text}\n"));
    }
}

#[test]
fn a_note_beside_one_column_makes_no_title_of_the_rows_above_it() {
    let fill = |sheet: &mut Worksheet| {
        sheet.write_column(0, 0, ["name", "Ann", "Bob", "Cy", "Di"]).unwrap();
        sheet.write(3, 1, "check").unwrap();
    };
    workbook(&[&fill]).is_refused(&["line 4", "field 2", "--skip-rows"]);
}

#[test]
fn text_is_written_as_text() {
    let bytes = write(&table("a"), b"=1+1\n", Format::Xlsx).unwrap();
    let mut archive = zip::ZipArchive::new(io::Cursor::new(bytes)).unwrap();
    let sheet = io::read_to_string(archive.by_name("xl/worksheets/sheet1.xml").unwrap()).unwrap();
    assert!(sheet.contains(r#"t="inlineStr"><is><t xml:space="preserve">=1+1</t>"#), "{sheet}");
}

#[test]
fn a_later_workbook_raises_the_doubts_of_a_first_one() {
    let fill = |sheet: &mut Worksheet| {
        sheet.write_row_matrix(0, 0, [["a", "b"], ["", "mm"], ["x", "1"], ["y", "2"]]).unwrap();
    };
    let notes = workbook(&[&fill]).onto(table("a,b")).gives("a,b\n,mm\nx,1\ny,2\n");
    assert!(notes.messages()[0].contains("row of units"));
}
