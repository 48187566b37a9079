//! A made-up vocabulary whose words are drawn as in natural text: a few often, most rarely.

use fastrand::Rng;

const WORDS: usize = 60_000;
/// Leaves out the head of the distribution, as terse notes leave out "the" and "of".
const RANK_SHIFT: usize = 12;

/// The pieces that words are built from.
pub struct Alphabet {
    onsets: &'static str,
    vowels: &'static str,
    endings: &'static str,
}

/// ASCII words that look roughly English.
pub const LATIN: Alphabet = Alphabet {
    onsets: "b c c d d f g h j k l l m m n n p p r r s s t t v w z bl br ch cr fl gr pl pr sh sp st th tr",
    vowels: "a a a e e e e i i i o o o u u y ea ou",
    endings: "s s s ed ing er ly n t r l d m ness tion al est ers",
};

/// Words with characters of two, three and four bytes.
pub const MIXED_SCRIPTS: Alphabet = Alphabet {
    onsets: "б в д к л м н п р с т ж ш θ λ π σ ç ñ ł ř ß 水 山 川 気 温 度 か さ た 한 국",
    vowels: "а е и о у я α ε ω é ü å ø ı の ん",
    endings: "ов ая ый ης ção ść 市 県 です 다 🌧 🌡",
};

/// Words by rank, with the running total of their Zipf weights.
pub struct Vocabulary {
    words: Vec<String>,
    cumulative: Vec<f64>,
}

impl Vocabulary {
    /// Builds the same vocabulary on every call.
    pub fn new(alphabet: &Alphabet) -> Self {
        let split = |pieces: &'static str| pieces.split(' ').collect::<Vec<_>>();
        let (onsets, vowels, endings) =
            (split(alphabet.onsets), split(alphabet.vowels), split(alphabet.endings));
        let mut rng = Rng::with_seed(1);
        let pick = |rng: &mut Rng, pieces: &[&'static str]| pieces[rng.usize(..pieces.len())];
        let words = (0..WORDS)
            .map(|_| {
                let mut word = String::new();
                for _ in 0..rng.usize(1..=3) {
                    word += pick(&mut rng, &onsets);
                    word += pick(&mut rng, &vowels);
                }
                word + pick(&mut rng, &endings)
            })
            .collect();
        let cumulative = (1..=WORDS)
            .scan(0.0, |total, rank| {
                *total += 1.0 / (rank + RANK_SHIFT) as f64;
                Some(*total)
            })
            .collect();
        Self { words, cumulative }
    }

    /// Draws the word of rank `r` with a probability proportional to `1 / (r + RANK_SHIFT)`.
    pub fn draw(&self, rng: &mut Rng) -> &str {
        let point = rng.f64() * self.cumulative[WORDS - 1];
        &self.words[self.cumulative.partition_point(|&total| total < point)]
    }
}
