//! Matches a file's column names with a dataset's.

use std::collections::HashMap;

use crate::rows::error::{Fault, listed};

/// Names are alike if they differ only in case or surrounding spaces.
pub(super) fn folded(name: &str) -> String {
    name.trim().to_lowercase()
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
            "give the file that header, or use --no-header or --skip-rows"
        } else {
            "rename or remove the column, or add it to the schema first"
        };
        let known = listed(columns);
        let message = format!("the dataset has no such column, only {known}; {next_step}");
        return Err(Fault::other(message).in_column(Some(name)));
    }
    let missing = |name| {
        let message = "the file lacks this column of the dataset; add it, even if it is empty";
        Fault::other(message).in_column(Some(name))
    };
    order.into_iter().zip(columns).map(|(place, name)| place.ok_or_else(|| missing(name))).collect()
}
