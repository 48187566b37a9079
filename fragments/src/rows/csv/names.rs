//! Matches a file's column names with a dataset's.

use std::collections::HashMap;
use std::str::FromStr;

use icu_normalizer::ComposingNormalizerBorrowed;

use super::plain::{Record, Records};
use crate::rows::error::{Cause, Fault, listed};

/// Column names as a user lists them: `a,b`, or with CSV's quotes, `"price, EUR",b`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Names(pub Vec<String>);

impl Names {
    /// The names of a flag that was given any number of times.
    pub fn joined(lists: Vec<Names>) -> Vec<String> {
        lists.into_iter().flat_map(|list| list.0).collect()
    }
}

impl FromStr for Names {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        // The line end makes a record of the empty name too.
        let (line, mut record) = (format!("{list}\n"), Record::default());
        let mut records = Records::new(line.as_bytes(), b',', 1, false);
        records.read(&mut record).map_err(|cause| cause.to_string())?;
        if records.at < line.len() {
            return Err("put a name that holds a line break in double quotes".to_owned());
        }
        let texts = record.fields.iter().map(|field| field.text().unwrap_or_default());
        Ok(Self(texts.map(|text| String::from_utf8_lossy(&text).into_owned()).collect()))
    }
}

/// Names are alike if they differ only in case, in surrounding spaces, or in whether an accent is
/// a character of its own.
pub(super) fn folded(name: &str) -> String {
    ComposingNormalizerBorrowed::new_nfc().normalize(name.trim()).to_lowercase()
}

/// For each of `columns`, the place that `named` gives it. Each of `named` must be used once.
pub(super) fn match_columns(
    named: &[(usize, &str)],
    columns: &[String],
    exact: bool,
) -> Result<Vec<usize>, Fault> {
    let mut unused = HashMap::with_capacity(named.len());
    for (place, name) in named {
        if unused.insert(*name, *place).is_some() {
            let message = "the name is repeated; rename one, or name every column with --columns";
            return Err(Fault::other(message).in_column(Some(*name)));
        }
    }
    let mut order: Vec<_> = columns.iter().map(|name| unused.remove(name.as_str())).collect();

    if !exact && !unused.is_empty() {
        let mut alike = HashMap::<_, (Vec<_>, Vec<_>)>::new();
        for name in unused.keys() {
            alike.entry(folded(name)).or_default().0.push(*name);
        }
        for column in (0..columns.len()).filter(|column| order[*column].is_none()) {
            alike.entry(folded(&columns[column])).or_default().1.push(column);
        }
        for (names, wanted) in alike.values() {
            if let ([name], [column]) = (&names[..], &wanted[..]) {
                order[*column] = unused.remove(name);
            }
        }
    }

    if let Some((name, _)) = unused.into_iter().min_by_key(|(_, place)| *place) {
        let next_step = if order.iter().all(Option::is_none) {
            "give the file that header, or use --no-header, --skip-rows or --delimiter"
        } else {
            "rename or remove the column, or add it to the schema first"
        };
        let known = listed(columns);
        let message = format!("the dataset has no such column, only {known}; {next_step}");
        return Err(Fault::from(Cause::OtherColumns(message)).in_column(Some(name)));
    }
    let missing = |name| {
        let message = "the file lacks this column of the dataset; add it, even if it is empty";
        Fault::from(Cause::OtherColumns(message.to_owned())).in_column(Some(name))
    };
    order.into_iter().zip(columns).map(|(place, name)| place.ok_or_else(|| missing(name))).collect()
}
