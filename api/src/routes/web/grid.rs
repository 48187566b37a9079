//! Rows as a table of bounded size: a window of the columns, and the start of each cell.

use cullet_fragments::rows::Layout;
use maud::{Markup, html};

use super::text::{cell_text, line, value};

pub(super) const COLUMNS_PER_PAGE: usize = 40;

struct Row {
    label: Markup,
    /// By their place in the window. A JSON row may lack any.
    cells: Vec<Option<Markup>>,
}

struct Column {
    name: String,
    has_text: bool,
}

pub(super) struct Grid<'a> {
    layout: &'a Layout,
    first_column: usize,
    /// In order of first appearance, up to one past the window.
    columns: Vec<Column>,
    rows: Vec<Row>,
}

impl<'a> Grid<'a> {
    pub fn new(layout: &'a Layout, first_column: usize) -> Self {
        let first_column = first_column.min(cullet_fragments::rows::MAX_COLUMNS);
        let mut grid = Grid { layout, first_column, columns: Vec::new(), rows: Vec::new() };
        for (at, name) in layout.columns.iter().enumerate() {
            grid.place_of(name, at);
        }
        grid
    }

    /// The place of the `at`th cell of some row, if that is in the window.
    fn place_of(&mut self, name: &str, at: usize) -> Option<usize> {
        let end = self.first_column + COLUMNS_PER_PAGE;
        let place = match self.columns.get(at) {
            Some(column) if column.name == name => Some(at),
            None if !self.layout.columns.is_empty() => None,
            _ => self.columns.iter().position(|column| column.name == name),
        };
        let place = place.unwrap_or(self.columns.len());
        if place == self.columns.len() && place <= end {
            self.columns.push(Column { name: name.to_owned(), has_text: false });
        }
        place.checked_sub(self.first_column).filter(|_| place < end)
    }

    /// Adds a canonical row, with what stands at its start.
    pub fn push(&mut self, label: Markup, row: &[u8]) {
        let mut cells = vec![None; COLUMNS_PER_PAGE];
        let named = self.layout.cells(row);
        let reach = self.first_column + COLUMNS_PER_PAGE + 1;
        for (at, (name, cell)) in named.iter().enumerate().take(reach) {
            let Some(place) = self.place_of(name, at) else { continue };
            let text = cell_text(cell);
            let is_text = text.as_ref().is_some_and(|text| text.parse::<f64>().is_err());
            self.columns[self.first_column + place].has_text |= is_text;
            cells[place] = Some(value(text.as_deref(), line));
        }
        self.rows.push(Row { label, cells });
    }

    pub fn has_later_columns(&self) -> bool {
        self.columns.len() > self.first_column + COLUMNS_PER_PAGE
    }

    /// Scrolls sideways by itself, also by keyboard.
    pub fn table(&self, title: &str) -> Markup {
        let window = || self.columns.iter().skip(self.first_column).take(COLUMNS_PER_PAGE);
        let class = |column: &Column| (!column.has_text).then_some("number");
        html! {
            .scroll role="region" aria-label=(title) tabindex="0" {
                table.grid {
                    thead { tr {
                        th.number scope="col" { "#" }
                        @for column in window() { th scope="col" class=[class(column)] { bdi { (line(&column.name)) } } }
                    } }
                    tbody {
                        @for row in &self.rows {
                            tr {
                                th.number scope="row" { (row.label) }
                                @for (column, cell) in window().zip(&row.cells) {
                                    td class=[class(column)] { @if let Some(cell) = cell { (cell) } }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
