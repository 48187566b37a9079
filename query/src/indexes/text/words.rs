//! The words of a row or of a search: the one rule that parts, pending rows and users share.

use cullet_fragments::rows::{Cell, Layout, RowFormat};
use tantivy::tokenizer::{AsciiFoldingFilter, RawTokenizer, TextAnalyzer};

/// A longer word counts by its start.
const MAX_WORD_BYTES: usize = 255;

/// Scripts that put no spaces between words, so that each character has to stand for one.
fn stands_alone(character: char) -> bool {
    matches!(character,
        '\u{0e00}'..='\u{0eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{f900}'..='\u{faff}'
        | '\u{20000}'..='\u{3ffff}')
}

/// Gathers words in lower case and without accents, each followed by a space.
pub(super) struct Words {
    folder: TextAnalyzer,
    words: String,
    /// Where the word that is not yet ended starts.
    open: usize,
}

impl Words {
    pub fn new() -> Words {
        let folder = TextAnalyzer::builder(RawTokenizer::default()).filter(AsciiFoldingFilter);
        Words { folder: folder.build(), words: String::new(), open: 0 }
    }

    pub fn of_text(&mut self, text: &str) -> &str {
        self.clear();
        self.add(text);
        &self.words
    }

    /// The words in these columns of a canonical row. No columns means all.
    pub fn of_row(&mut self, layout: &Layout, columns: &[String], row: &[u8]) -> &str {
        self.clear();
        let is_wanted = |name: &str| columns.is_empty() || columns.iter().any(|it| it == name);
        if layout.format == RowFormat::Csv {
            for (name, text) in layout.columns.iter().zip(layout.texts(row)) {
                if let Some(text) = text.filter(|_| is_wanted(name)) {
                    self.add(&String::from_utf8_lossy(&text));
                }
            }
            return &self.words;
        }
        for (_, cell) in layout.cells(row).iter().filter(|(name, _)| is_wanted(name)) {
            match cell {
                Cell::Null => {}
                Cell::Text(text) => self.add(text),
                Cell::Json(json) => self.add_json(json),
                Cell::Cbor(_) => self.add_json(&serde_json::to_string(cell).unwrap_or_default()),
            }
        }
        &self.words
    }

    fn clear(&mut self) {
        self.words.clear();
        self.open = 0;
    }

    /// Adds the values in compact JSON, as they are spelled, without the names of members.
    fn add_json(&mut self, mut json: &str) {
        loop {
            let (literals, rest) = json.split_at(json.find('"').unwrap_or(json.len()));
            literals.split("null").for_each(|literals| self.add(literals));
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            let Some(Ok(string)) = strings.next() else { return };
            json = &rest[strings.byte_offset()..];
            if !json.starts_with(':') {
                self.add(&string);
            }
        }
    }

    fn add(&mut self, text: &str) {
        for character in text.chars() {
            match character {
                _ if character.is_ascii_alphanumeric() => self.words.push(character),
                // An accent that is written apart from its letter.
                '\u{300}'..='\u{36f}' => {}
                _ if !character.is_alphanumeric() => self.end_word(),
                _ if stands_alone(character) => {
                    self.end_word();
                    self.words.push(character);
                    self.end_word();
                }
                // By way of upper case, so that the two forms of a Greek sigma meet.
                _ => self.words.extend(
                    (character.to_uppercase().flat_map(char::to_lowercase))
                        .filter(|it| it.is_alphanumeric()),
                ),
            }
        }
        self.end_word();
    }

    fn end_word(&mut self) {
        if !self.words[self.open..].is_ascii() {
            let word = self.words.split_off(self.open);
            self.folder.token_stream(&word).process(&mut |token| self.words.push_str(&token.text));
        }
        if self.words.len() > self.open {
            self.words.truncate(self.words.floor_char_boundary(self.open + MAX_WORD_BYTES));
            self.words[self.open..].make_ascii_lowercase();
            self.words.push(' ');
            self.open = self.words.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_accents_and_punctuation_do_not_count() {
        let mut words = Words::new();
        assert_eq!(words.of_text("São  PAULO's (Cafe\u{301})*"), "sao paulo s cafe ");
        assert_eq!(words.of_text("Straße İZMİR ΟΔΟΣ οδος"), "strasse izmir οδοσ οδοσ ");
        assert_eq!(words.of_text("東京tower"), "東 京 tower ");
        assert_eq!(words.of_text(&"ж".repeat(200)), format!("{} ", "ж".repeat(127)));
    }

    #[test]
    fn nested_json_gives_its_values_and_not_its_names() {
        let layout = Layout { format: RowFormat::Ndjson, columns: Vec::new() };
        let row = b"{\"a\":{\"name\":\"one\\ntwo\",\"b\":[1.10,null,\"null\"]},\"c\":\"three\"}\n";
        assert_eq!(Words::new().of_row(&layout, &[], row), "one two 1 10 null three ");
        assert_eq!(Words::new().of_row(&layout, &["c".to_owned()], row), "three ");
    }
}
