//! Ways to pass other rows off as a query's result, without a derivation that could be replayed.

use super::{Forge, csv, table};
use crate::block::{Derivation, Fragment, Mention, Source, VersionKind};
use crate::rows::RowFormat;
use crate::schema::Column;
use crate::{Answer, DeriveOptions, Inputs, QueryEngine, Result};

/// Its query is its result.
struct Echo;

impl QueryEngine for Echo {
    fn version(&self) -> &str {
        "echo"
    }

    fn run(&self, query: &str, _: Option<Inputs>) -> Result<Answer> {
        let column = |name: &str| Column { name: name.to_owned(), kind: None, storage: None };
        let rows = Box::new([Ok(query.as_bytes().to_vec())].into_iter());
        Ok(Answer {
            inputs: Inputs::new(),
            format: RowFormat::Csv,
            columns: ["id", "n", "note"].map(column).into(),
            rows,
        })
    }
}

/// A forge whose `d` is derived, and the fragment that was pending on the `d` before it.
fn derived() -> (Forge, Fragment) {
    let forge = Forge::with_key(&[]);
    let fragment = forge.load(forge.append([1]));
    forge.repository.rename("d", "plain").unwrap();
    forge.repository.derive("d", "1,2,a\n", &Echo, &DeriveOptions::default()).unwrap();
    (forge, fragment)
}

#[test]
fn a_signed_append_to_a_result_fails() {
    let (forge, mut fragment) = derived();
    assert!(forge.repository.append("d", csv(&table("3,4,b\n")), &Default::default()).is_err());
    let view = forge.view();
    (fragment.dataset, fragment.authority) = (Mention(view.base.cid), view.authority);
    (fragment.created, fragment.tally.rows, fragment.tally.ids) = (view.time(), 2, 2);
    forge.fails(forge.set_tip(forge.sign(fragment)), "the rows of a query's result");
}

#[test]
fn other_kinds_of_version_cannot_change_a_result_or_its_origin() {
    let (forge, _) = derived();
    let first = forge.view().table.derivation;
    let options = DeriveOptions { replace: true, ..DeriveOptions::default() };
    let second = forge.repository.derive("d", "1,2,b\n", &Echo, &options).unwrap().status.head;
    let third = forge.retitle("honest");
    assert_eq!(forge.verify().unwrap().unreplayed.len(), 2);

    forge.fails(forge.forge_version(|it| it.derivation = first), "its derivation");
    forge.fails(forge.forge_version(|it| it.derivation = None), "not those of its kind");
    forge.set_version(third);
    forge.fails(forge.forge_rows("1,2,c\n"), "its body");
    forge.set_version(second);
    forge.fails(forge.forge_version(|it| it.kind = VersionKind::Snapshot), "not those of its kind");
}

#[test]
fn inputs_that_are_no_states_do_not_stop_collection() {
    let (forge, _) = derived();
    let view = forge.view();
    let honest = Source::of("x", &forge.repository.entry("plain").unwrap().view);
    let absent = cullet_store::Hash::default().cid(cullet_store::codec::DAG_CBOR, b"absent");
    let odd = [absent, view.authority, view.table.body.own.cid, view.base.cid].map(Mention);
    let inputs = odd.into_iter().flat_map(|cid| {
        [Source { version: cid, ..honest.clone() }, Source { tip: Some(cid), ..honest.clone() }]
    });
    let derivation =
        Derivation { inputs: inputs.collect(), ..forge.load(view.table.derivation.unwrap()) };
    let derivation = forge.write(|out| out.save(&derivation).unwrap());
    forge.forge_version(|version| version.derivation = Some(derivation));
    forge.repository.gc(false).unwrap();
    assert!(forge.repository.touched_by(&[]).unwrap().is_empty());
    let replayer = crate::Derivations(&Echo);
    assert!(forge.repository.verify_recursively("d", &Default::default(), &[&replayer]).is_err());
}
