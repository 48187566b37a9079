//! Keeps stored text from driving a terminal.

use std::fmt::Display;

/// `text` with its control characters spelled out.
pub fn tame(text: impl Display) -> String {
    let mut tamed = String::new();
    for character in text.to_string().chars() {
        let is_direction_mark =
            matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || is_direction_mark {
            tamed.extend(character.escape_default());
        } else {
            tamed.push(character);
        }
    }
    tamed
}
