//! Compiles the `.proto` files with `protox`, so that users need no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=schema");
    let files = protox::compile(["control.proto"], ["schema"])?;
    prost_build::compile_fds(files)?;
    Ok(())
}
