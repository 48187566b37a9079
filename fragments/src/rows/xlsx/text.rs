//! Spells a cell's value. Its number format may add leading zeros or a time, but never rounds it.

use calamine::{DataRef, ExcelDateTime};

/// One piece of a number format.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// A character that is shown as it is.
    Literal(char),
    /// A character with a meaning, in lower case.
    Symbol(char),
}

/// What stands between two semicolons of a number format.
#[derive(Default)]
struct Section {
    tokens: Vec<Token>,
    /// Such as `<=99999`.
    condition: Option<String>,
}

impl Section {
    fn has(&self, symbols: &str) -> bool {
        symbols.chars().any(|symbol| self.tokens.contains(&Token::Symbol(symbol)))
    }

    fn applies_to(&self, number: f64) -> bool {
        let Some(condition) = &self.condition else { return true };
        let bound = condition.trim_start_matches(['<', '=', '>']);
        let signs = &condition[..condition.len() - bound.len()];
        let order = bound.trim().parse().ok().and_then(|bound: f64| number.partial_cmp(&bound));
        order.is_some_and(|order| signs.contains(['<', '=', '>'][(order as i8 + 1) as usize]))
    }

    /// `digits` as a format such as `00000-0000` shows them, if this is one that pads with zeros.
    fn as_code(&self, digits: &str) -> Option<String> {
        let is_place = |token: &&Token| matches!(token, Token::Symbol('0' | '#'));
        let is_other = |token: &Token| matches!(token, Token::Symbol(_)) && !is_place(&token);
        let places = self.tokens.iter().filter(is_place);
        let width = places.clone().skip_while(|place| **place != Token::Symbol('0')).count();
        if width < 2 || self.tokens.iter().any(is_other) {
            return None;
        }
        let (padded, mut left) = (format!("{digits:0>width$}"), places.count());
        let (mut text, mut rest) = (String::new(), padded.as_str());
        for token in &self.tokens {
            if let Token::Literal(literal) = token {
                text.push(*literal);
            } else {
                // The first place takes the digits that have none of their own.
                left -= 1;
                let shown;
                (shown, rest) = rest.split_at(rest.len().saturating_sub(left));
                text.push_str(shown);
            }
        }
        Some(text)
    }
}

/// A cell's number format.
#[derive(Default)]
pub(super) struct NumberFormat(Vec<Section>);

impl NumberFormat {
    /// Spreadsheets allow no longer format.
    const MAX_CHARS: usize = 255;

    pub fn parse(code: &str) -> Self {
        let (mut sections, mut section) = (Vec::new(), Section::default());
        let mut chars = code.chars().take(Self::MAX_CHARS);
        while let Some(next) = chars.next() {
            let tokens = &mut section.tokens;
            match next {
                ';' => sections.push(std::mem::take(&mut section)),
                '\\' => tokens.extend(chars.next().map(Token::Literal)),
                '"' => {
                    tokens.extend(chars.by_ref().take_while(|it| *it != '"').map(Token::Literal))
                }
                // These only align the cell.
                '_' | '*' => drop(chars.next()),
                '[' => {
                    let inner: String = chars.by_ref().take_while(|it| *it != ']').collect();
                    if inner.starts_with(['<', '=', '>']) {
                        section.condition = Some(inner);
                    }
                }
                '-' | '+' | '(' | ')' | ' ' | ':' => tokens.push(Token::Literal(next)),
                _ => tokens.push(Token::Symbol(next.to_ascii_lowercase())),
            }
        }
        sections.push(section);
        Self(sections)
    }

    fn has(&self, symbols: &str) -> bool {
        self.0.first().is_some_and(|section| section.has(symbols))
    }

    fn number_text(&self, number: f64) -> String {
        let section = self.0.iter().find(|section| section.applies_to(number));
        let code = section.filter(|it| number.fract() == 0.0 && it.has("0"));
        match code.and_then(|section| section.as_code(&number.abs().to_string())) {
            Some(code) if number < 0.0 => format!("-{code}"),
            Some(code) => code,
            None => number.to_string(),
        }
    }

    fn moment_text(&self, moment: &ExcelDateTime) -> String {
        const DAYS_TO_YEAR_10000: f64 = 2_958_466.0;
        /// Under a format with no date, less than this is a sum of hours and not a day near 1900.
        const DAYS_TO_YEAR_1910: f64 = 3_654.0;
        let days = moment.as_f64();
        let clock = |hours: u64, minutes: u64, seconds: u64, millis: u64| match millis {
            0 => format!("{hours:02}:{minutes:02}:{seconds:02}"),
            _ => format!("{hours:02}:{minutes:02}:{seconds:02}.{millis:03}"),
        };
        let is_time = (0.0..1.0).contains(&days) || self.has("hs") && days < DAYS_TO_YEAR_1910;
        if moment.is_duration() || is_time && !self.has("yd") {
            let millis = (days.abs() * 86_400_000.0).round() as u64;
            let time =
                clock(millis / 3_600_000, millis / 60_000 % 60, millis / 1000 % 60, millis % 1000);
            return if days < 0.0 { format!("-{time}") } else { time };
        }
        if !(0.0..DAYS_TO_YEAR_10000).contains(&days) {
            return days.to_string();
        }
        let (year, month, day, hours, minutes, seconds, millis) = moment.to_ymd_hms_milli();
        let time = clock(hours.into(), minutes.into(), seconds.into(), millis.into());
        if time == "00:00:00" && !self.has("h") {
            format!("{year:04}-{month:02}-{day:02}")
        } else {
            format!("{year:04}-{month:02}-{day:02}T{time}")
        }
    }

    pub fn text(&self, value: &DataRef<'_>) -> Option<String> {
        Some(match value {
            DataRef::Empty => return None,
            DataRef::SharedString(text) => (*text).to_owned(),
            DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
                text.clone()
            }
            DataRef::Int(number) => number.to_string(),
            DataRef::Float(number) => self.number_text(*number),
            DataRef::Bool(flag) => if *flag { "TRUE" } else { "FALSE" }.to_owned(),
            DataRef::Error(error) => error.to_string(),
            DataRef::DateTime(moment) => self.moment_text(moment),
        })
    }
}
