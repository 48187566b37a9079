//! Turns one sheet of a workbook into CSV, so that titles, headers and empty rows are handled once.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Seek, Write};
use std::path::Path;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use quick_xml::events::Event;
use tempfile::SpooledTempFile;

use super::MAX_SHEET_ROWS;
use super::text::NumberFormat;
use crate::rows::error::{Cause, Fault, listed, quoted};
use crate::rows::input::Source;
use crate::rows::{MAX_COLUMNS, MAX_ROW_BYTES, MAX_WORKBOOK_PART_BYTES, ReadOptions, csv};

type Workbook = Xlsx<BufReader<SpooledTempFile>>;

/// Larger workbooks and sheets wait in a temporary file.
const IN_MEMORY_BYTES: usize = 8 << 20;

fn spool(folder: Option<&Path>) -> SpooledTempFile {
    match folder {
        Some(folder) => SpooledTempFile::new_in(IN_MEMORY_BYTES, folder),
        None => SpooledTempFile::new(IN_MEMORY_BYTES),
    }
}

fn damaged(error: impl Display) -> Fault {
    let error = error.to_string();
    Fault::other(format!(
        "this is not a readable xlsx workbook ({}); save it again as .xlsx with no password, or \
         give --format",
        error.escape_debug()
    ))
}

/// Replaces the workbook in `source` with the CSV of its sheet.
pub(in crate::rows) fn open(
    source: &mut Source<'_>,
    options: &ReadOptions,
    folder: Option<&Path>,
) -> Result<(), Fault> {
    if source.bytes().is_empty() && source.ended {
        return Err(Fault::other("the file is empty; check how it was made"));
    }
    // A zip archive's directory is at its end, so all of it must have arrived.
    let mut file = spool(folder);
    source
        .wrap(|mut stream| io::copy(&mut stream, &mut file).map(|_| Box::new(io::empty()) as _))?;
    check_sizes(&mut file)?;
    let is_uncalculated = !options.exact && is_uncalculated(&mut file)?;
    file.rewind()?;
    let mut workbook = Xlsx::new(BufReader::new(file)).map_err(damaged)?;
    let name = choose_sheet(&mut workbook, options.sheet.as_deref())?;
    let sheet = read_sheet(&mut workbook, &name, options.exact, is_uncalculated, spool(folder))?;
    Ok(source.wrap(|_| Ok(Box::new(sheet)))?)
}

/// Every part but the sheets is held in memory, and a small archive can unpack to any size.
fn check_sizes(file: &mut SpooledTempFile) -> Result<(), Fault> {
    let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
    let mut left = MAX_WORKBOOK_PART_BYTES as u64;
    for place in 0..archive.len() {
        let name = archive.name_for_index(place).and_then(Result::ok).unwrap_or_default();
        let name = name.to_ascii_lowercase();
        if name.ends_with(".rels") || name.ends_with(".xml") && name.matches('/').count() < 2 {
            let part = archive.by_index(place).map_err(damaged)?;
            let len = io::copy(&mut part.take(left + 1), &mut io::sink()).map_err(damaged)?;
            left = left.checked_sub(len).ok_or(Cause::WorkbookTooLarge)?;
        }
    }
    Ok(())
}

/// Whether the workbook says that its formulas are still to be calculated, as libraries that
/// cannot calculate make it say.
fn is_uncalculated(file: &mut SpooledTempFile) -> Result<bool, Fault> {
    let mut archive = zip::ZipArchive::new(file).map_err(damaged)?;
    let Ok(part) = archive.by_name("xl/workbook.xml") else { return Ok(false) };
    let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(BufReader::new(part)), Vec::new());
    loop {
        buffer.clear();
        match xml.read_event_into(&mut buffer).map_err(damaged)? {
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == "calcPr" => {
                let says = |name, values: [&str; 2]| matches!(tag.try_get_attribute(name), Ok(Some(it)) if values.contains(&&*it.value));
                return Ok(
                    says("fullCalcOnLoad", ["1", "true"]) || says("calcOnSave", ["0", "false"])
                );
            }
            Event::Eof => return Ok(false),
            _ => {}
        }
    }
}

fn choose_sheet(workbook: &mut Workbook, wanted: Option<&str>) -> Result<String, Fault> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let mut names: Vec<_> = sheets.iter().map(|sheet| sheet.name.clone()).collect();
    if let Some(wanted) = wanted {
        let found = names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
        return found.cloned().ok_or_else(|| {
            let (wanted, names) = (quoted(wanted), listed(&names));
            Fault::other(format!("there is no sheet {wanted}; give --sheet one of {names}"))
        });
    }
    if names.len() > 1 {
        names.clear();
        for sheet in sheets.into_iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
            let mut cells = workbook.worksheet_cells_reader(&sheet.name).map_err(damaged)?;
            while let Some(cell) = cells.next_cell().map_err(damaged)? {
                if *cell.get_value() != DataRef::Empty {
                    names.push(sheet.name);
                    break;
                }
            }
        }
    }
    match &names[..] {
        [] => Err(Fault::other("no visible sheet holds a value; name a hidden one with --sheet")),
        [name] => Ok(name.clone()),
        _ => Err(Fault::other(format!(
            "several sheets hold values ({}); choose one with --sheet",
            listed(&names)
        ))),
    }
}

/// A sheet's records. They are padded to its width as they are read, since only then is it known.
struct Sheet {
    records: BufReader<SpooledTempFile>,
    /// For each record, its length and its number of fields.
    shapes: std::vec::IntoIter<(u32, u32)>,
    width: u32,
    line: Cursor<Vec<u8>>,
}

impl Read for Sheet {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty()
            && let Some((len, fields)) = self.shapes.next()
        {
            self.line.set_position(0);
            let line = self.line.get_mut();
            line.clear();
            line.resize((len + self.width - fields) as usize, b',');
            self.records.read_exact(&mut line[..len as usize])?;
            line.push(b'\n');
        }
        self.line.read(buffer)
    }
}

fn read_sheet(
    workbook: &mut Workbook,
    name: &str,
    exact: bool,
    is_uncalculated: bool,
    spool: SpooledTempFile,
) -> Result<Sheet, Fault> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    let codes = cells.styles().iter().map(|style| style.number_format.as_ref());
    let formats: Vec<_> =
        codes.map(|code| NumberFormat::parse(code.map_or("", |it| &it.format_code))).collect();
    let general = NumberFormat::default();
    let mut records = BufWriter::new(spool);
    let (mut shapes, mut last, mut has_placeholders) = (Vec::<(u32, u32)>::new(), None, false);
    let mut field = Vec::new();
    while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        let (row, column) = cell.get_position();
        if last.replace((row, column)) >= Some((row, column))
            || row >= MAX_SHEET_ROWS
            || column as usize >= MAX_COLUMNS
        {
            return Err(damaged("a cell is out of order or out of bounds").at(u64::from(row) + 1));
        }
        let text = formats.get(style).unwrap_or(&general).text(cell.get_value());
        has_placeholders |= is_placeholder(cell.get_value(), is_uncalculated);
        if text.is_some() || exact {
            shapes.resize(row as usize + 1, (0, 1));
        }
        let Some(text) = text else { continue };
        let (len, fields) = &mut shapes[row as usize];
        field.clear();
        field.resize((column + 1 - *fields) as usize, b',');
        csv::write_text(text.as_bytes(), b',', &mut field);
        if *len as usize + field.len() > MAX_ROW_BYTES {
            return Err(Fault::from(Cause::RowTooLarge).at(u64::from(row) + 1));
        }
        (*len, *fields) = (*len + field.len() as u32, column + 1);
        records.write_all(&field)?;
    }
    drop(cells);
    if has_placeholders {
        check_formulas(workbook, name, is_uncalculated)?;
    }
    let mut records = records.into_inner().map_err(io::IntoInnerError::into_error)?;
    records.rewind()?;
    let width = shapes.iter().map(|(_, fields)| *fields).max().unwrap_or(1);
    let (records, shapes) = (BufReader::new(records), shapes.into_iter());
    Ok(Sheet { records, shapes, width, line: Cursor::default() })
}

/// Whether this is what a library saves for a formula's result when it has none.
fn is_placeholder(value: &DataRef<'_>, is_uncalculated: bool) -> bool {
    match value {
        DataRef::Empty => true,
        DataRef::Float(number) => is_uncalculated && *number == 0.0,
        DataRef::DateTime(moment) => is_uncalculated && moment.as_f64() == 0.0,
        DataRef::String(text) => is_uncalculated && text.is_empty(),
        _ => false,
    }
}

/// A formula that was saved without its result must not pass for an empty cell, or for 0.
fn check_formulas(workbook: &mut Workbook, name: &str, is_uncalculated: bool) -> Result<(), Fault> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    while let Some(cell) = cells.next_cell_with_formula().map_err(damaged)? {
        if cell.formula.is_some() && is_placeholder(&cell.value, is_uncalculated) {
            let message = format!(
                "cell {}{} is a formula with no saved result; open the workbook in a spreadsheet, \
                 recalculate it and save it again{}",
                super::write::column_letters(cell.pos.1 as usize),
                cell.pos.0 + 1,
                if cell.value == DataRef::Empty { "" } else { " (--exact takes its placeholder)" }
            );
            return Err(Fault::other(message).at(u64::from(cell.pos.0) + 1));
        }
    }
    Ok(())
}
