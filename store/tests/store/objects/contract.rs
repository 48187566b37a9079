//! What every service of objects must do. The outside tests run it on MinIO.

use cullet_store::Bytes;
use cullet_store::objects::Bucket;

pub fn check(bucket: &Bucket) {
    let bytes = |text: &'static str| Bytes::from(text);
    assert!(bucket.get("a/1").unwrap().is_none() && bucket.range("a/1", 0..5).unwrap().is_none());
    assert!(bucket.create("a/1", bytes("first")).unwrap());
    assert!(!bucket.create("a/1", bytes("second")).unwrap());
    let first = bucket.get("a/1").unwrap().unwrap();
    assert_eq!(first.bytes, "first");
    assert!(bucket.swap("a/1", &first.tag, bytes("0123456789")).unwrap());
    assert!(!bucket.swap("a/1", &first.tag, bytes("late")).unwrap());
    for (range, expected) in [(2..5, "234"), (8..50, "89"), (10..12, ""), (3..3, "")] {
        let part = bucket.part("a/1", range).unwrap().unwrap();
        assert_eq!((part.bytes, part.size), (bytes(expected), 10));
    }

    let mut large = vec![0; (16 << 20) + 5];
    fastrand::Rng::with_seed(1).fill(&mut large);
    assert_eq!(bucket.put_from("a/b/2", &mut &large[..]).unwrap(), large.len() as u64);
    assert!(bucket.get("a/b/2").unwrap().unwrap().bytes == large);
    bucket.put("ab", Bytes::new()).unwrap();

    let names = |folder, after| {
        Vec::from_iter(bucket.list(folder, after).unwrap().into_iter().map(|entry| entry.name))
    };
    assert_eq!(names("a", ""), ["a/1", "a/b/2"]);
    assert_eq!(names("", "a/1"), ["a/b/2", "ab"]);
    bucket.delete(&["a/b/2".into(), "absent".into()]).unwrap();
    assert_eq!(names("", ""), ["a/1", "ab"]);
    bucket.probe().unwrap();
}
