//! The pages whose Rust blocks run as doctests.

macro_rules! pages {
    ($($(#[$needs:meta])? $module:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            $(#[$needs])?
            #[doc = include_str!(concat!("../../", $path))]
            mod $module {}
        )*

        #[test]
        fn every_page_with_rust_in_it_is_listed() {
            for page in std::fs::read_dir("../docs").unwrap().map(|entry| entry.unwrap().path()) {
                let has_rust = std::fs::read_to_string(&page).is_ok_and(|text| text.contains("```rust"));
                assert!(!has_rust || [$($path),*].iter().any(|path| page.ends_with(path)), "{page:?}");
            }
        }
    };
}

pages! {
    readme: "README.md",
    basics: "docs/basics.md",
    checkpoints: "docs/checkpoints.md",
    collectives: "docs/collectives.md",
    containers: "docs/containers.md",
    csv: "docs/csv.md",
    failures: "docs/failures.md",
    files: "docs/files.md",
    guide: "docs/guide.md",
    jobs: "docs/jobs.md",
    keyed: "docs/keyed.md",
    live: "docs/live.md",
    messages: "docs/messages.md",
    operations: "docs/operations.md",
    own_formats: "docs/own-formats.md",
    #[cfg(feature = "parquet")]
    parquet: "docs/parquet.md",
    pipelines: "docs/pipelines.md",
    profile: "docs/profile.md",
    settings: "docs/settings.md",
    state: "docs/state.md",
    testing: "docs/testing.md",
    windows: "docs/windows.md",
}
