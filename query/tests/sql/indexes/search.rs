//! What a search finds, and in what order.

use cullet_fragments::index::Kind;
use cullet_fragments::{Repository, Result};
use cullet_query::{SearchOptions, search};

use crate::support::Store;

const PAPERS: &str = "id,title,body\n\
    0,Stained glass,\"Lead, light and a great many other words about windows\"\n\
    1,Glass,Glass is sand\n\
    2,Sand,Dunes AND (deserts)\n\
    3,Émail,\n";

fn found(store: &Store, words: &str, choose: impl FnOnce(&mut SearchOptions)) -> Result<Vec<u64>> {
    let mut options = SearchOptions::default();
    choose(&mut options);
    let hits = search(&store.repository.state("t")?, words, &options)?;
    Ok(hits.best.iter().map(|(position, _)| *position).collect())
}

#[test]
fn words_have_no_syntax_and_the_best_row_comes_first() {
    let store = Store::new();
    store.create_keyed("t.csv", PAPERS, "id");
    for is_indexed in [false, true] {
        if is_indexed {
            store.index(Kind::Text, "");
        }
        let all = |words| found(&store, words, |_| {}).unwrap();
        assert_eq!(all("GLASS"), [1, 0]);
        assert_eq!(all("sand glass"), [1]);
        assert_eq!(all("email"), [3]);
        assert_eq!(all("\"dunes AND (deserts:*"), [2]);
        for nothing in ["", "?!", "title:glass", "glas"] {
            assert_eq!(all(nothing), [0; 0], "{nothing}");
        }
        assert_eq!(found(&store, "sand glass", |it| it.any = true).unwrap(), [1, 2, 0]);
        assert_eq!(found(&store, "sand", |it| it.columns = vec!["title".into()]).unwrap(), [2]);
        assert_eq!(found(&store, "glass", |it| it.limit = 1).unwrap(), [1]);
        assert_eq!(found(&store, "glass", |it| it.max_unindexed_bytes = 9).is_ok(), is_indexed);
    }
    store.change(Repository::redact, "t.csv", "id,title,body\n1,Glass,Glass is sand\n");
    store.change(Repository::upsert, "t.csv", "id,title,body\n0,Lead,\n2,Sand,Glass\n4,Glass,\n");
    assert_eq!(found(&store, "glass", |_| {}).unwrap(), [3, 1]);
    assert_eq!(found(&store, "email", |_| {}).unwrap(), [2]);
}

#[test]
fn a_score_is_bm25() {
    let store = Store::new();
    store.create("t.csv", "text\na a b\nb\nc c\n");
    store.index(Kind::Text, "");
    let hits = search(&store.repository.state("t").unwrap(), "a", &Default::default()).unwrap();
    let (idf, damping) = ((1.0_f64 + 2.5 / 1.5).ln(), 1.2 * (0.25 + 0.75 * 3.0 / 2.0));
    assert!((hits.best[0].1 - idf * 2.0 * 2.2 / (2.0 + damping)).abs() < 1e-12);
}

#[test]
fn the_columns_are_those_of_the_index_unless_that_is_unclear() {
    let store = Store::new();
    store.create("t.csv", PAPERS);
    store.index(Kind::Text, "title");
    assert_eq!(found(&store, "sand", |_| {}).unwrap(), [2]);
    store.index(Kind::Text, "body");
    assert!(found(&store, "sand", |_| {}).unwrap_err().to_string().contains("which columns"));
    assert_eq!(found(&store, "sand", |it| it.columns = vec!["body".into()]).unwrap(), [1]);
    let unknown = found(&store, "sand", |it| it.columns = vec!["text".into()]).unwrap_err();
    assert!(unknown.to_string().contains("no column"), "{unknown}");
}
