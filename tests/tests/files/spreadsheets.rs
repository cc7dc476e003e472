//! Text stays text in a spreadsheet.

use std::collections::BTreeMap;

use rankflow::files::Csv;

use crate::round_trip::{reads_back, refusal};
use crate::scratch::assert_says;

#[test]
fn a_formula_stops_the_job_until_the_program_has_chosen() {
    for formula in ["=1+1", "@a", "-2+3", "\t+x", "\r=a", "+31 6 1234"] {
        let in_row = refusal(Csv::<(u8, &str)>::new(), &[&[(0, formula)]]);
        assert_says(&in_row, &format!("field 2: a spreadsheet would run {formula:?}"));
        assert_says(&in_row, "`for_spreadsheets(true)`");
        assert_says(&in_row, "`for_spreadsheets(false)`");
    }
    let given = refusal::<_, u8>(Csv::<u8>::new().columns(["=a"]), &[&[]]);
    let found = refusal(Csv::<BTreeMap<&str, u8>>::new(), &[&[BTreeMap::from([("=a", 1)])]]);
    [given, found].iter().for_each(|error| assert_says(error, "the header: a spreadsheet would run \"=a\""));
}

#[test]
fn numbers_and_signs_are_never_touched() {
    let row = (["-", "+", "=", "@", "-2.5", "+1e3", "-5%"].map(String::from), -1, f64::NEG_INFINITY);
    for format in [Csv::new(), Csv::new().for_spreadsheets(true), Csv::new().for_spreadsheets(false)] {
        let table = reads_back(format.without_header(), std::slice::from_ref(&row));
        assert_eq!(table, "-,+,=,@,-2.5,+1e3,-5%,-1,-inf\n");
    }
}

#[test]
fn a_formula_is_exact_or_marked_as_chosen_and_reads_back_either_way() {
    let row = [["=1+1", "\t+x", "'=b", "'c", "a;=b"].map(String::from)];
    for (choice, expected) in [
        (false, "\"=a\",b,c,d,e\n\"=1+1\",\"\t+x\",'=b,'c,\"a;=b\"\n"),
        (true, "\"'=a\",b,c,d,e\n\"'=1+1\",\"'\t+x\",\"''=b\",'c,\"a;=b\"\n"),
    ] {
        let format = Csv::new().columns(["=a", "b", "c", "d", "e"]).for_spreadsheets(choice);
        assert_eq!(reads_back(format, &row), expected);
        reads_back(Csv::new().for_spreadsheets(choice), &[BTreeMap::from([("=a".to_owned(), 1)])]);
    }
}
