//! Reading CSV and JSON Lines.

use rankflow::files::{Csv, CsvRows, JsonLines, Row, Source};
use rankflow::{Network, Settings, try_run};
use rankflow_tests::{on_every_transport, smallest};
use serde::{Deserialize, Serialize};

use crate::scratch::{Scratch, assert_says, gzip, read_all, utf_16};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sale {
    pub(crate) item: String,
    pub(crate) unit_price: f64,
    pub(crate) count: Option<u32>,
}

pub(crate) fn show_sale(sale: Sale) -> String {
    format!("{}|{}|{:?}", sale.item, sale.unit_price, sale.count)
}

pub(crate) fn show_row(row: Row<'_>) -> String {
    format!("{:?}", row.fields().collect::<Vec<_>>())
}

/// Rows of three fields, full of what could be taken for the end of one.
pub(crate) fn awkward_rows(seed: u64, rows: usize) -> Vec<[String; 3]> {
    let mut random = fastrand::Rng::with_seed(seed);
    let bits = ["\"", "\"", ",", "\n", "\r\n", "\r", " ", "é", "a", "1,2,3\n", "\",\"", "=", ";"];
    let mut field = |_| (0..random.usize(..4)).map(|_| bits[random.usize(..bits.len())]).collect();
    (0..rows).map(|_| std::array::from_fn(&mut field)).collect()
}

/// The sales in a file, read by one task and by many.
fn sales(format: fn() -> Csv<Sale>, content: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    let scratch = Scratch::new().with("sales.csv", content);
    let [one, many] = [1, 40].map(|tasks| {
        let read = |net: &Network| read_all(net, tasks, &Source::new(format(), [scratch.own()]), show_sale);
        try_run(Settings::new().ranks(1), read).map(|all| all.concat()).map_err(|error| error.to_string())
    });
    assert_eq!(one, many);
    one
}

#[test]
fn no_row_is_lost_or_doubled_at_a_cut_inside_quotes() {
    let mut tables = [awkward_rows(1, 8), awkward_rows(2, 8), awkward_rows(3, 3000), awkward_rows(4, 3)];
    // Most tasks see only what looks like rows.
    tables[3][1][1] = "4,5,6\n".repeat(10_000);
    let scratch = tables.iter().enumerate().fold(Scratch::new(), |scratch, (at, rows)| {
        let mut builder = csv::WriterBuilder::new();
        builder.terminator([csv::Terminator::CRLF, csv::Terminator::Any(b'\n')][at % 2]);
        let mut writer = builder.quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        writer.write_record(["a", "b\nb", "c"]).unwrap();
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        scratch.with(&at.to_string(), writer.into_inner().unwrap())
    });
    on_every_transport(|lab| {
        lab.run(4, |net| {
            let folder = scratch.shared(net)?;
            for (files, tasks) in [(0..1, 50), (1..2, 41), (0..4, 7), (3..4, 6)] {
                let source = Source::new(CsvRows::new(), files.clone().map(|at| folder.join(at.to_string())));
                let expected: Vec<_> = tables[files].iter().flatten().map(|row| format!("{row:?}")).collect();
                assert_eq!(read_all(net, tasks, &source, show_row)?, expected);
            }
            Ok(())
        });
    });
}

#[test]
fn any_number_of_tasks_read_what_the_csv_crate_reads() {
    let fields = ["x", "5\" nail", "a\"\"", " \"b", "\"\n\"", "\"\"\"\"", "\",\r\n\"\"\"", "\"\""];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..20 {
        let mut field = || fields[random.usize(..fields.len())];
        let rows: String =
            (0..8).map(|row| format!("{},{}{}", field(), field(), ["\n", "\r\n", "\r"][row % 3])).collect();
        let table = format!("a,b\n{rows}");
        let show = |row: csv::Result<csv::StringRecord>| format!("{:?}", Vec::from_iter(&row.unwrap()));
        let expected: Vec<_> = csv::Reader::from_reader(table.as_bytes()).records().map(show).collect();
        let scratch = Scratch::new().with("table", &table);
        let read = |net: &Network| {
            let source = Source::new(CsvRows::new(), [scratch.own()]);
            [1, 3, 8, table.len()].map(|tasks| read_all(net, tasks, &source, show_row)).into_iter().collect()
        };
        let found: Vec<Vec<_>> = try_run(Settings::new().ranks(1), read).unwrap();
        assert_eq!(found[0], vec![expected; 4], "{table:?}");
    }
}

#[test]
fn tables_as_people_save_them_give_the_same_records() {
    let clean = "item,unit_price,count\n\"nut, é\",0.5,3\nbolt,2,\n";
    let with = |delimiter: &str| clean.replace(", ", "\0").replace(',', delimiter).replace('\0', ", ");
    let saved: [Vec<u8>; _] = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.replace('\n', "\r").trim_end().into(),
        with(";").replace('"', "").into(),
        with("|").into(),
        with(", ").into(),
        utf_16(&with("\t"), u16::to_le_bytes),
        gzip(clean, 5),
        format!("sep=;\n{}", with(";")).into(),
        format!("\n,,\n{}  \n", clean.replace('\n', "\n\n,,\n")).into(),
        format!("Sales, \"all\"\nExported today,,\n\n{clean}").into(),
        clean.replace('\n', ",,\n").into(),
        clean.replace("item,unit_price", "ITEM,\"Unit Price\"").into(),
        "count,note,unit_price,item\n3,,0.5,\"nut, é\"\n,x,2,bolt".into(),
    ];
    let expected = ["nut, é|0.5|Some(3)", "bolt|2|None"];
    for file in saved {
        assert_eq!(sales(Csv::new, &file).unwrap(), expected, "{}", file.escape_ascii());
    }
    let rows = clean.split_once('\n').unwrap().1;
    assert_eq!(sales(|| Csv::new().without_header(), rows).unwrap(), expected);
    assert_eq!(sales(|| Csv::new().skip_lines(2), format!("{rows}{clean}")).unwrap(), expected);
    assert_eq!(sales(|| Csv::new().delimiter(b':'), with(":")).unwrap(), expected);
    for empty in ["", "\n\n", "\u{feff}", "item,unit_price"] {
        assert_eq!(sales(Csv::new, empty), Ok(Vec::new()));
    }
}

#[test]
fn a_bad_or_ambiguous_table_is_an_error_that_names_the_cause() {
    for (table, expected) in [
        (
            "item;unit_price\n\"a\nb\";1\n\nc;1,5\n",
            "line 5: column \"unit_price\" has \"1,5\": if that is a decimal comma",
        ),
        ("item,unit_price\na,1\nb,2,3\n", "line 3: this row has 3 fields, but the table has 2"),
        ("item,unit_price\na,1\nTotal\n", "line 3: this row has 1 field, but the table has 2"),
        ("item,unit_price\n\"a,1\nb,2\n", "line 2: the quote that opens field 1 is never closed"),
        ("item,unit_price\n\"a,1\n\"b\",2\n", "line 2: the quote that opens field 1 is not closed at"),
        ("item,count\na,1\n", "line 2: missing field `unit_price`; the columns are \"item\", \"count\""),
        ("\na,1\nb,2\n", "line 2: no header has any of the columns \"item\""),
        ("a,1\nitem,unit_price\nb,2\n", "line 1: the header is on a later line"),
        ("Item,ITEM,unit_price\n", "line 1: columns 1 and 2 could both be \"item\""),
        ("item,x;count\n", "line 1: the delimiter could be ',' or ';'"),
    ] {
        assert_says(&sales(Csv::new, table).unwrap_err(), &format!("sales.csv, {expected}"));
    }
}

#[test]
fn rows_come_with_their_header_and_files_must_agree_on_it() {
    let scratch =
        Scratch::new().with("0", "").with("a", "Title\nx,ID,y\n1,2,3\n").with("b", "x;y;ID\n4;5;6\n");
    let scratch = scratch.with("c", "\nID,y,z\n");
    on_every_transport(|lab| {
        let read = |net: &Network, names: &[&str]| {
            let folder = scratch.shared(net)?;
            let format = CsvRows::new().starting_with(["id"]);
            let mut source = Source::new(format, names.iter().map(|name| folder.join(name)));
            assert_eq!(source.columns(net)?, ["ID", "x", "y"]);
            let show = |row: Row<'_>| format!("{} {:?}", row.columns().collect::<String>(), row.get("x"));
            assert_eq!(read_all(net, 2, &source, show)?, ["IDxy Some(\"1\")", "IDxy Some(\"4\")"]);
            Ok(())
        };
        lab.run(2, |net| read(net, &["0", "a", "b"]));
        for (names, expected) in [(&["a", "c"][..], "c, line 2: its columns are"), (&["0"], "has no header")]
        {
            lab.fails_with(smallest(), 2, |net| read(net, names), |error| assert_says(error, expected));
        }
    });
}

#[test]
fn json_lines_are_read_into_types_and_a_bad_one_has_its_true_line() {
    let lines = "{\"item\":\"a\\nb\",\"unit_price\":1.5}\r\n\n".repeat(500);
    let scratch = Scratch::new()
        .with("good", format!("\u{feff}{lines}"))
        .with("wrong", format!("{lines}{{\"item\":7}}"))
        .with("pretty", "[\n  {}\n]");
    on_every_transport(|lab| {
        let read = |net: &Network, name, tasks| {
            read_all(net, tasks, &Source::new(JsonLines::new(), [scratch.shared(net)?.join(name)]), show_sale)
        };
        lab.run(3, |net| read(net, "good", 5).map(|sales| assert_eq!(sales, ["a\nb|1.5|None"; 500])));
        for (name, tasks, expected) in [
            (
                "wrong",
                5,
                "wrong, line 1001: field \"item\" has 7: invalid type: integer `7`, expected a string at column 9",
            ),
            ("pretty", 1, "pretty, line 1: it is a JSON array; read it with `JsonArray`"),
        ] {
            let read = |net: &Network| read(net, name, tasks).map(drop);
            lab.fails_with(smallest(), 3, read, |error| assert_says(error, expected));
        }
    });
}
