use arrow_array::types::Int32Type;
use arrow_array::*;
use arrow_buffer::i256;
use cullet_fragments::SchemaChange;
use cullet_fragments::rows::Input;
use cullet_fragments::schema::ColumnType;

use crate::support::*;

fn decimals(values: &[i128], digits: u8, scale: i8) -> ArrayRef {
    array(Decimal128Array::from(values.to_vec()).with_precision_and_scale(digits, scale).unwrap())
}

#[test]
fn each_type_gives_exact_text_and_comes_back() {
    let floats = [0.1, 5.0, -0.0, 1e21, 5e-324, f64::NAN, f64::NEG_INFINITY];
    let texts = [Some("007"), Some(""), None, Some("a,\"b\"\r\n")];
    let oslo = TimestampMillisecondArray::from(vec![1_500]).with_timezone("Europe/Oslo");
    let cases = [
        (array(BooleanArray::from(vec![Some(true), None, Some(false)])), "true\n\nfalse\n"),
        (array(Int8Array::from(vec![i8::MIN, i8::MAX])), "-128\n127\n"),
        (array(Int16Array::from(vec![None, Some(i16::MIN)])), "\n-32768\n"),
        (array(Int32Array::from(vec![i32::MIN])), "-2147483648\n"),
        (array(Int64Array::from(vec![i64::MIN])), "-9223372036854775808\n"),
        (array(UInt8Array::from(vec![u8::MAX])), "255\n"),
        (array(UInt32Array::from(vec![u32::MAX])), "4294967295\n"),
        (array(UInt64Array::from(vec![u64::MAX])), "18446744073709551615\n"),
        (array(Float32Array::from(vec![0.1, f32::MAX, f32::INFINITY])), "0.1\n3.4028235e38\ninf\n"),
        (array(Float64Array::from(floats.to_vec())), "0.1\n5.0\n-0.0\n1e21\n5e-324\nNaN\n-inf\n"),
        (decimals(&[110, -5, 0], 5, 2), "1.10\n-0.05\n0.00\n"),
        (decimals(&[1 - 10_i128.pow(38)], 38, 38), "-0.99999999999999999999999999999999999999\n"),
        (
            array(Date32Array::from(vec![-719_528, -1, 2_932_896])),
            "0000-01-01\n1969-12-31\n9999-12-31\n",
        ),
        (array(Time32MillisecondArray::from(vec![86_399_990])), "23:59:59.99\n"),
        (array(Time64NanosecondArray::from(vec![1])), "00:00:00.000000001\n"),
        (array(TimestampNanosecondArray::from(vec![-1])), "1969-12-31T23:59:59.999999999\n"),
        (
            array(TimestampMicrosecondArray::from(vec![253_402_300_799_000_000])),
            "9999-12-31T23:59:59\n",
        ),
        (array(oslo), "1970-01-01T00:00:01.5Z\n"),
        (array(DurationSecondArray::from(vec![-90])), "-90\n"),
        (array(StringArray::from(texts.to_vec())), "007\n\"\"\n\n\"a,\"\"b\"\"\r\n\"\n"),
        (array(BinaryArray::from(vec![Some(&[0, 255][..]), Some(&[]), None])), "00ff\n\"\"\n\n"),
        (array(FixedSizeBinaryArray::try_from_iter([[1, 171]].into_iter()).unwrap()), "01ab\n"),
    ];
    let store = Store::new();
    for (values, text) in cases {
        let name = store.import(&file(&[("x", values.clone())]));
        assert_eq!(store.csv(&name), format!("x\n{text}"));
        let (parquet, notices) = store.parquet(&name);
        assert_eq!((arrays(parquet), notices), (vec![values], vec![]));
    }
}

#[test]
fn types_with_no_storage_of_their_own_keep_their_values() {
    let wide = Decimal256Array::from(vec![i256::from_i128(i128::MIN) * i256::from_i128(10)]);
    let cases = [
        (array(["b", "a", "b"].into_iter().collect::<DictionaryArray<Int32Type>>()), "b\na\nb\n"),
        (array(LargeStringArray::from(vec!["é"])), "é\n"),
        (array(NullArray::new(2)), "\n\n"),
        (array(Float16Array::from(vec![half::f16::from_f32(0.1)])), "0.099975586\n"),
        (array(Date64Array::from(vec![-86_400_000])), "1969-12-31\n"),
        (array(TimestampSecondArray::from(vec![61])), "1970-01-01T00:01:01\n"),
        (array(Time32SecondArray::from(vec![61])), "00:01:01\n"),
        (
            array(wide.with_precision_and_scale(50, 2).unwrap()),
            "-17014118346046923173168730371588410572.80\n",
        ),
    ];
    for (values, text) in cases {
        assert_eq!(rows(&file(&[("x", values)])).unwrap(), text);
    }
}

#[test]
fn what_has_no_text_is_refused_by_its_place() {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1)])]);
    let one = || array(Int8Array::from(vec![1]));
    let refusal = |columns: &[_]| rows(&file(columns)).unwrap_err();
    assert_says(refusal(&[("a", one()), ("tags", array(list))]), "column \"tags\": it holds lists");
    assert_says(refusal(&[("a", one()), ("a", one())]), "column \"a\": the name is repeated");
    let late = array(Date32Array::from(vec![0, 0, i32::MAX]));
    assert_says(
        refusal(&[("day", late)]),
        "line 3, column \"day\": the value is outside the years",
    );
    assert_says(rows(b"a,b\n1,2\n").unwrap_err(), "this is not a Parquet file");

    let (store, parquet) = (Store::new(), file(&[("a", one())]));
    let misnamed = store.append(&store.import(&parquet), "in.csv", &parquet);
    assert_says(misnamed.unwrap_err(), "a Parquet file; give --format parquet");
    let undecoded =
        store.repository.create("d", Input::bytes("in.parquet", &parquet), &Default::default());
    assert_says(undecoded.err().unwrap(), "this build has no Parquet support");
}

#[test]
fn later_batches_match_by_name_and_are_held_to_the_types() {
    let store = Store::new();
    let name = store.import(&file(&[
        ("n", array(Int8Array::from(vec![1]))),
        ("price", decimals(&[110], 4, 2)),
        ("f", array(Float32Array::from(vec![0.5]))),
        ("at", array(TimestampMillisecondArray::from(vec![0]).with_timezone("UTC"))),
    ]));
    let append =
        |row: &str| store.append(&name, "b.csv", format!("n,price,f,at\n{row}\n").as_bytes());
    for (row, words) in [
        ("128,,,", "column \"n\": \"128\" does not fit int8, since it is out of range"),
        ("007,,,", "its leading zeros would be lost"),
        (",1.105,,", "too many decimal places"),
        (",100,,", "out of range"),
        (",,16777217,", "it would be rounded"),
        (",,1e39,", "it would be rounded"),
        (",,NA,", "it is not a number"),
        (",,,2026-03-01T00:00:00", "it needs an offset"),
        (",,,2026-03-01T00:00:00.0001Z", "too fine"),
        (",,,2016-12-31T23:59:60Z", "leap second"),
        (",,,9999-12-31T23:59:59-01:00", "out of range"),
    ] {
        assert_says(append(row).unwrap_err(), words);
    }

    let shuffled = |n: Vec<i64>| {
        let nulls = array(NullArray::new(n.len()));
        let lines = array(StringArray::from(vec!["2.00"; n.len()]));
        file(&[
            ("AT", nulls.clone()),
            ("f", nulls),
            ("price", lines),
            ("n", array(Int64Array::from(n))),
        ])
    };
    assert_says(
        store.append(&name, "b.parquet", &shuffled(vec![2, 300])).unwrap_err(),
        "line 2: column \"n\"",
    );
    store.append(&name, "b.parquet", &shuffled(vec![2])).unwrap();
    assert_eq!(store.csv(&name), "n,price,f,at\n1,1.10,0.5,1970-01-01T00:00:00Z\n2,2.00,,\n");

    append("3,1.5,2,1970-01-01 01:00:00+01").unwrap();
    let (parquet, notices) = store.parquet(&name);
    assert_eq!(&arrays(parquet)[1], &decimals(&[110, 200, 150], 4, 2));
    assert_says(&notices[0], "\"1.5\" in row 2 reads back as \"1.50\"");

    let wider = [SchemaChange::Type("n".into(), ColumnType::Integer)];
    store.repository.alter(&name, &wider, &Default::default()).unwrap();
    append("128,,,").unwrap();
}
