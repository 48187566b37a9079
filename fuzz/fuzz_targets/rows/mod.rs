//! What every reader of rows must do with any bytes.

use cullet_fragments::rows::{
    Format, Input, InputError, Layout, ReadOptions, RowReader, RowWriter,
};

/// How gzip and zstd streams start.
const COMPRESSED: [&[u8]; 2] = [b"\x1f\x8b", b"\x28\xb5\x2f\xfd"];

type Rows = (Layout, Vec<u8>, Vec<u64>);

fn read(bytes: &[u8], options: &ReadOptions, batch_size: usize) -> Result<Rows, InputError> {
    let reader = RowReader::open(Input::bytes("input", bytes), options, None)?;
    let (layout, mut reader) = (reader.layout().clone(), reader.with_batch_size(batch_size));
    let (mut rows, mut lines, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    while let Some(batch) = reader.next_ready()? {
        assert_eq!(layout.check(batch.bytes(), &mut ends), Ok(()));
        assert_eq!(ends, batch.ends());
        rows.extend_from_slice(batch.bytes());
        lines.extend(batch.lines());
    }
    Ok((layout, rows, lines))
}

/// The result does not depend on how `bytes` is divided, and rows survive every export.
pub fn check(bytes: &[u8], options: &ReadOptions) {
    let line = |error: InputError| error.line();
    let whole = read(bytes, options, 1 << 20).map_err(line);
    match (&whole, read(bytes, options, 1 + bytes.len() % 71).map_err(line)) {
        // A broken compressed stream that also holds a bad row has two faults. Both readers refuse
        // it, but the one that reads less far ahead meets the row first.
        (Err(None), Err(Some(_))) if COMPRESSED.iter().any(|magic| bytes.starts_with(magic)) => {}
        (_, divided) => assert_eq!(whole, divided),
    }
    let Ok((layout, rows, _)) = whole else { return };

    for format in [Format::Csv, Format::Tsv, Format::Ndjson, Format::Json, Format::Cbor] {
        let writer = RowWriter::new(&layout, format).unwrap();
        let mut exported = Vec::new();
        writer.begin(&mut exported);
        if writer.rows(&rows, true, &mut exported).is_ok() && format.stored_as() == layout.format {
            writer.end(&mut exported);
            let exact = ReadOptions { format: Some(format), exact: true, ..Default::default() };
            let (same_layout, same_rows, _) = read(&exported, &exact, 1 << 20).unwrap();
            assert_eq!((&same_layout, &same_rows), (&layout, &rows));
        }
    }
    if let Some(first) = layout.nth_row(&rows, 0) {
        layout.cells(&rows[first.clone()]);
        layout.row_form(&rows[first], &mut Vec::new());
    }
}
