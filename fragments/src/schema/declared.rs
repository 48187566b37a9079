//! Checks schemas that only declare types, with no JSON value and no allocation.
//!
//! Rows are read through their [`RowForm`], which lists the values of a table's row and of a JSON
//! object alike in the order of their names. The rules are in that order too, so one pass meets both.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::columns::STORAGE;
use super::json::Json;
use super::keywords::ANNOTATIONS;
use super::kinds::Kinds;
use super::spelling::{Decimal, Format};
use super::violation::{self, Seen, Violation};
use crate::rows::{Layout, RowForm, RowFormat};

const DRAFTS: [&str; 4] = [
    "https://json-schema.org/draft/2020-12/schema",
    "https://json-schema.org/draft/2019-09/schema",
    "http://json-schema.org/draft-07/schema",
    "http://json-schema.org/draft-06/schema",
];

thread_local! {
    static FORM: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// What one column or member must be.
struct Rule {
    name: String,
    /// Its name in a row's form.
    key: String,
    kinds: Kinds,
    format: Option<Format>,
    required: bool,
}

pub(super) struct Declared {
    form: RowForm,
    /// In the order of their keys.
    rules: Vec<Rule>,
    in_table: bool,
    must_be_object: bool,
    /// Whether members with no rule are refused.
    is_closed: bool,
}

impl Declared {
    /// `None` if the schema says more than this can check.
    pub fn new(schema: &Json, layout: &Layout) -> Option<Declared> {
        let mut rules = BTreeMap::new();
        let (mut must_be_object, mut is_closed) = (false, false);
        // Members come sorted, so `additionalProperties` and `properties` are met before `required`.
        for (keyword, value) in schema.members() {
            match (keyword, value) {
                ("$schema", Json::String(uri)) if DRAFTS.contains(&uri.trim_end_matches('#')) => {}
                ("type", Json::String(name)) if name == "object" => must_be_object = true,
                ("additionalProperties", Json::Bool(allowed)) => is_closed = !allowed,
                ("properties", Json::Object(properties)) => {
                    for (name, schema) in properties {
                        rules.insert(name.as_str(), Rule::new(name, schema)?);
                    }
                }
                ("required", Json::Array(names)) => {
                    for name in names {
                        let name = name.as_str().filter(|n| !is_closed || rules.contains_key(n))?;
                        rules.entry(name).or_insert_with(|| Rule::open(name)).required = true;
                    }
                }
                _ if keyword == "$id" || ANNOTATIONS.contains(&keyword) => {}
                _ => return None,
            }
        }
        let in_table = layout.format == RowFormat::Csv;
        let (form, rules) = match in_table {
            true if is_closed && rules.len() < layout.columns.len() => return None,
            true => for_table(rules, layout)?,
            false => (RowForm::new(layout), rules.into_values().collect()),
        };
        Some(Declared { form, rules, in_table, must_be_object, is_closed: is_closed && !in_table })
    }

    pub fn check(&self, row: &[u8]) -> Result<(), Violation> {
        if self.in_table && self.rules.is_empty() {
            return Ok(());
        }
        FORM.with_borrow_mut(|form| {
            form.clear();
            self.form.write(row, form);
            match form.split_first() {
                Some((b'{', members)) => self.check_members(Form(members)),
                _ if self.must_be_object => {
                    let value = Form(form).value().unwrap_or(Seen::Null);
                    Err(Violation::new(None, violation::wrong_kind(value, Kinds::OBJECT, false)))
                }
                _ => Ok(()),
            }
        })
    }

    fn check_members(&self, mut form: Form<'_>) -> Result<(), Violation> {
        let mut rules = self.rules.iter().peekable();
        while let Some((key, value)) = form.member() {
            while let Some(rule) = rules.next_if(|rule| rule.key.as_bytes().iter().lt(key)) {
                rule.check_absent(self.in_table)?;
            }
            match rules.next_if(|rule| rule.key.as_bytes().iter().eq(key)) {
                Some(rule) => rule.check(value, self.in_table)?,
                None if self.is_closed => {
                    let name = String::from_utf8_lossy(key);
                    return Err(Violation::new(Some(&name), violation::NOT_IN_SCHEMA));
                }
                None => {}
            }
        }
        rules.try_for_each(|rule| rule.check_absent(self.in_table))
    }
}

/// Gives each column a key of one letter in the table's order, which is cheap to copy and compare,
/// and leaves out the columns after the last one that can be refused.
fn for_table(mut named: BTreeMap<&str, Rule>, layout: &Layout) -> Option<(RowForm, Vec<Rule>)> {
    let (mut keys, mut rules, mut needed) = (Vec::new(), Vec::new(), 0);
    for (place, column) in (0..).zip(&layout.columns) {
        let key = char::from_u32(place)?.to_string();
        keys.push(key.clone());
        if let Some(rule) = named.remove(column.as_str()).filter(|rule| !rule.allows_any_cell()) {
            rules.push(Rule { key, ..rule });
            needed = keys.len();
        }
    }
    keys.truncate(needed);
    Some((RowForm::new(&Layout { format: layout.format, columns: keys }), rules))
}

impl Rule {
    fn open(name: &str) -> Rule {
        let (name, key) = (name.to_owned(), name.to_owned());
        Rule { name, key, kinds: Kinds::ANY, format: None, required: false }
    }

    fn new(name: &str, schema: &Json) -> Option<Rule> {
        let mut rule = Rule::open(name);
        for (keyword, value) in schema.members() {
            match keyword {
                "type" => rule.kinds = Kinds::declared(schema)?,
                "format" => rule.format = Some(Format::named(value.as_str()?)?),
                _ if keyword == STORAGE || ANNOTATIONS.contains(&keyword) => {}
                _ => return None,
            }
        }
        matches!(schema, Json::Object(_) | Json::Bool(true)).then_some(rule)
    }

    fn allows_any_cell(&self) -> bool {
        self.kinds.has(Kinds::STRING | Kinds::NULL) && self.format.is_none() && !self.required
    }

    /// A table's form leaves its nulls out.
    fn check_absent(&self, in_table: bool) -> Result<(), Violation> {
        match (self.required, in_table) {
            (true, true) => Err(Violation::new(Some(&self.name), violation::EMPTY_BUT_REQUIRED)),
            (true, false) => Err(Violation::new(Some(&self.name), violation::ABSENT_BUT_REQUIRED)),
            (false, true) => self.check(Seen::Null, true),
            (false, false) => Ok(()),
        }
    }

    #[inline(always)]
    fn check(&self, value: Seen<'_>, in_table: bool) -> Result<(), Violation> {
        let kinds = self.kinds;
        let fits = match value {
            Seen::Text(text) => {
                in_table && (kinds.reads_as_number(text) || kinds.reads_as_boolean(text).is_some())
                    || kinds.has(Kinds::STRING) && self.format.is_none_or(|f| f.check(text).is_ok())
            }
            Seen::Literal(b"true" | b"false") => kinds.has(Kinds::BOOLEAN),
            Seen::Literal(number) => {
                kinds.has(Kinds::NUMBER)
                    || kinds.reads_as_number(number)
                    || kinds.has(Kinds::INTEGER)
                        && Decimal::parse(number).is_some_and(Decimal::is_whole)
            }
            Seen::Null => kinds.has(Kinds::NULL),
            Seen::Array => kinds.has(Kinds::ARRAY),
            Seen::Object => kinds.has(Kinds::OBJECT),
        };
        if fits { Ok(()) } else { Err(self.explain(value, in_table)) }
    }

    #[cold]
    fn explain(&self, value: Seen<'_>, in_table: bool) -> Violation {
        let cause = match (value, self.format) {
            (Seen::Text(text), Some(format)) if self.kinds.has(Kinds::STRING) => {
                violation::wrong_format(text, format, in_table)
            }
            _ => violation::wrong_kind(value, self.kinds, in_table),
        };
        Violation::new(Some(&self.name), cause)
    }
}

/// The unread part of a row's form.
struct Form<'f>(&'f [u8]);

impl<'f> Form<'f> {
    #[inline(always)]
    fn text(&mut self) -> Option<&'f [u8]> {
        let (length, rest) = match self.0 {
            [length @ ..0x80, rest @ ..] => (usize::from(*length), rest),
            long => unsigned_varint::decode::usize(long).ok()?,
        };
        let text;
        (text, self.0) = rest.split_at_checked(length)?;
        Some(text)
    }

    /// The next value, or `None` past the last one of an array or object.
    #[inline(always)]
    fn value(&mut self) -> Option<Seen<'f>> {
        match self.0.split_off_first()? {
            b's' => self.text().map(Seen::Text),
            b'l' => self.text().map(Seen::Literal),
            b'n' => Some(Seen::Null),
            b'[' => Some(self.skip(Seen::Array)),
            b'{' => Some(self.skip(Seen::Object)),
            _ => None,
        }
    }

    #[inline(never)]
    fn skip(&mut self, container: Seen<'f>) -> Seen<'f> {
        while self.value().is_some() {}
        container
    }

    #[inline(always)]
    fn member(&mut self) -> Option<(&'f [u8], Seen<'f>)> {
        let Seen::Text(name) = self.value()? else { return None };
        Some((name, self.value()?))
    }
}
