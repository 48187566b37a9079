//! Parts that a writer signed although they are not what its rows give.

use cullet_fragments::index::{
    Definition, Grain, Indexer, Indexers, Kind, Part, SectionRows, Spec,
};
use cullet_fragments::{Error, ErrorKind, Result, State};
use cullet_query::sql::{Options, Output};
use cullet_query::{SearchOptions, search};

use super::definition;
use crate::support::Store;

/// Gives one part, whatever the rows are.
#[derive(Clone)]
struct Forger {
    settings: Vec<u8>,
    part: Part,
}

impl Indexer for Forger {
    fn settings(&self, _: &State, _: &Definition) -> Result<Vec<u8>> {
        Ok(self.settings.clone())
    }

    fn build(&self, _: Spec<'_>, _: &SectionRows<'_>) -> Result<Part> {
        Ok(self.part.clone())
    }
}

fn store(last_word: &str) -> Store {
    let row =
        |id: u32| format!("{id},{}.25,{},note {}\n", id % 7, ["red", ""][id as usize % 2], id % 9);
    let rows: String = (0..200).map(row).collect();
    let store = Store::new();
    store.create("t.csv", format!("id,x,colour,note\n{rows}200,5.25,red,{last_word}\n"));
    store
}

fn definitions() -> [Definition; 3] {
    let kinds = [(Kind::Column, None), (Kind::View, Some("x > 2")), (Kind::Text, None)];
    kinds.map(|(kind, filter)| definition(kind, "", filter))
}

impl Forger {
    fn copying(store: &Store, definition: &Definition) -> Forger {
        store.repository.add_index("t", Some("i"), definition.clone()).unwrap();
        let state = store.repository.state("t").unwrap();
        let index = state.indexes().unwrap().into_iter().find(|it| it.name() == "i").unwrap();
        let mut part = index.part(&state.sections(Grain::Coarse).unwrap()[0]).unwrap().unwrap();
        part.files.values_mut().for_each(|file| *file = file.read_all().unwrap().into());
        Forger { settings: index.settings().to_vec(), part }
    }

    fn rewrite(&mut self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.part.files[name].read_all().unwrap().to_vec();
        change(&mut bytes);
        self.part.files.insert(name.to_owned(), bytes.into());
    }

    fn plant(self, store: &Store, definition: &Definition) {
        let _ = store.repository.drop_index("t", "i");
        let indexers = Indexers::default().with(definition.kind, self);
        let forging = store.repository.clone().with_indexers(indexers);
        forging.add_index("t", Some("i"), definition.clone()).unwrap();
    }
}

fn answer(store: &Store, kind: Kind, words: &str) -> Result<String> {
    if kind == Kind::Text {
        let options = SearchOptions { any: true, ..SearchOptions::default() };
        let hits = search(&store.repository.state("t")?, words, &options)?;
        return Ok(format!("{} {:?}", hits.total, hits.best));
    }
    let csv = store.run("SELECT * FROM t WHERE x > 2", &Options::default(), Output::Csv);
    Ok(String::from_utf8(csv.map_err(Error::from)?).unwrap())
}

#[test]
fn a_sound_part_of_other_rows_fails_verification() {
    for definition in definitions() {
        let (honest, other) = (store("true"), store("fake"));
        Forger::copying(&other, &definition).plant(&honest, &definition);
        assert_eq!(honest.verify().unwrap_err().kind(), ErrorKind::Damaged, "{definition:?}");
        if definition.kind == Kind::Text {
            assert_eq!(answer(&honest, Kind::Text, "fake").unwrap_err().kind(), ErrorKind::Damaged);
        }
    }
}

#[test]
fn other_bytes_with_the_same_content_pass() {
    for definition in definitions() {
        let store = store("last");
        let mut forger = Forger::copying(&store, &definition);
        let (name, mark) = if definition.kind == Kind::Text {
            ("idx", &b"patch\":"[..])
        } else {
            ("0", &b"culle"[..])
        };
        forger.rewrite(name, |bytes| {
            let at = bytes.windows(mark.len()).rposition(|window| window == mark).unwrap();
            bytes[at + mark.len()] ^= 1;
        });
        forger.plant(&store, &definition);
        store.verify().unwrap();
    }
}

#[test]
fn no_garbled_part_both_passes_verification_and_changes_an_answer() {
    let mut rng = fastrand::Rng::with_seed(1);
    let rounds = if super::long_tests() { 500 } else { 60 };
    for definition in definitions() {
        let store = store("last");
        let honest = Forger::copying(&store, &definition);
        let (truth, mut refused) = (answer(&store, definition.kind, "red note 3").unwrap(), 0);
        for round in 0..rounds {
            let mut forger = honest.clone();
            forger.rewrite(rng.choice(honest.part.files.keys()).unwrap(), |bytes| {
                let at = rng.usize(..bytes.len());
                match rng.u8(..8) {
                    0 => bytes.truncate(at),
                    1 | 2 => bytes[at..].iter_mut().take(4).for_each(|byte| *byte = 0xff),
                    _ => bytes[at] ^= 1 << rng.u8(..8),
                }
            });
            forger.plant(&store, &definition);
            let answer =
                answer(&store, definition.kind, "red note 3").map_err(|error| error.kind());
            let verdict = store.verify().map_err(|error| error.kind());
            refused += u32::from(answer.is_err());
            let is_right = answer.as_ref() == Ok(&truth);
            assert!(answer.is_ok() || answer == Err(ErrorKind::Damaged), "{round}: {answer:?}");
            assert!(
                verdict == Err(ErrorKind::Damaged) || verdict.is_ok() && is_right,
                "{round}: {verdict:?}"
            );
        }
        assert!(refused > 0);
    }
}
