//! Arrow IPC files and streams.
//!
//! A file is a stream with a mark before it, and after it a footer that says where its batches lie.

use std::fs::File;
use std::io::BufReader;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::convert::{IpcSchemaEncoder, try_fb_to_schema, try_schema_from_ipc_buffer};
use arrow_ipc::reader::{FileDecoder, StreamReader, read_footer_length};
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_ipc::{Block, CompressionType, FooterBuilder, MetadataVersion, root_as_footer, root_as_message};
use arrow_schema::{DataType, SchemaRef};

use super::container::{BatchIter, Container, Encoder, Part, Style, too_large};
use crate::files::Section;
use crate::{Context, Error, Result, codec};

const MARK: &[u8] = b"ARROW1";
const PADDED_MARK: &[u8] = b"ARROW1\0\0";
const END_OF_STREAM: &[u8] = b"\xff\xff\xff\xff\0\0\0\0";
/// What comes before each message: a mark, and the size of the message without its body.
const PREFIX: usize = 8;
const DAMAGED: &str = "it is cut off or damaged";

/// An open Arrow IPC file.
pub struct IpcFile {
    file: File,
    /// `None` for a stream.
    index: Option<Index>,
}

struct Index {
    decoder: FileDecoder,
    dictionaries: Vec<Block>,
    batches: Vec<Block>,
}

/// The schema's message and the sizes of each batch's, with its body. A stream needs none.
type Summary = Option<(Vec<u8>, Vec<(i32, i64)>)>;

impl Container for IpcFile {
    const NAME: &'static str = "Arrow IPC";
    const EXTENSION: &'static str = "arrow";
    const MARKS: &'static [&'static [u8]] = &[MARK, b"\xff\xff\xff\xff"];

    type Encoder = IpcEncoder;

    fn can_cut(head: &[u8]) -> bool {
        head.starts_with(MARK)
    }

    fn open(file: File, _: bool) -> Result<(Self, SchemaRef)> {
        let size = file.metadata()?.len();
        if *read_at(&file, 0, MARK.len() as u64)? != *MARK {
            if *read_at(&file, size.saturating_sub(PREFIX as u64), PREFIX as u64)? != *END_OF_STREAM {
                return Err(Error::msg(DAMAGED));
            }
            let schema = StreamReader::try_new(&file, None)?.schema();
            return Ok((Self { file, index: None }, schema));
        }
        let mut tail = [0; 10];
        let end = size.checked_sub(tail.len() as u64).context(DAMAGED)?;
        file.read_exact_at(&mut tail, end)?;
        let length = read_footer_length(tail).context(DAMAGED)? as u64;
        let bytes = read_at(&file, end.checked_sub(length).context(DAMAGED)?, length)?;
        let footer = root_as_footer(&bytes).ok().context(DAMAGED)?;
        let schema = Arc::new(try_fb_to_schema(footer.schema().context(DAMAGED)?)?);
        let [dictionaries, batches] =
            [footer.dictionaries(), footer.recordBatches()].map(|it| it.iter().flatten().copied().collect());
        let index =
            Index { decoder: FileDecoder::new(schema.clone(), footer.version()), dictionaries, batches };
        Ok((Self { file, index: Some(index) }, schema))
    }

    fn batches(self, part: Part) -> Result<(BatchIter, Option<u64>)> {
        let (mut file, first_row) = (self.file, (part.bytes.start == 0).then_some(0));
        let Some(Index { decoder, dictionaries, batches }) = self.index else {
            let mut start = 0;
            while let Some(size) = checked_size(&file, start, part.max_record)? {
                start += size;
            }
            if start + PREFIX as u64 != part.file_size {
                return Err(Error::msg("more follows its stream; give each stream a file"));
            }
            std::io::Seek::rewind(&mut file)?;
            let stream = StreamReader::try_new(BufReader::new(file), Some(part.columns))?;
            return Ok((Box::new(stream.map(|batch| Ok(batch?))), first_row));
        };
        let own = batches[part.share_of(batches.len())].to_vec();
        let mut decoder = decoder.with_projection(part.columns);
        let read = move |block: &Block| {
            checked_size(&file, block.offset() as u64, part.max_record)?;
            read_at(
                &file,
                block.offset() as u64,
                (block.metaDataLength() as u64).saturating_add(block.bodyLength() as u64),
            )
        };
        for block in dictionaries.iter().filter(|_| !own.is_empty()) {
            decoder.read_dictionary(block, &read(block)?)?;
        }
        let decode = move |block| decoder.read_record_batch(&block, &read(&block)?)?.context(DAMAGED);
        Ok((Box::new(own.into_iter().map(decode)), first_row))
    }

    fn header(schema: &SchemaRef, style: Style) -> Result<Vec<u8>> {
        Ok([if style.is_stream { &[] } else { PADDED_MARK }, &Self::encoder(schema, style)?.schema].concat())
    }

    fn encoder(schema: &SchemaRef, style: Style) -> Result<IpcEncoder> {
        if let Some(field) =
            schema.flattened_fields().iter().find(|it| matches!(it.data_type(), DataType::Dictionary(..)))
        {
            return Err(Error::msg(format_args!(
                "tasks cannot share the dictionary of {:?}; give it the type of its values",
                field.name()
            )));
        }
        let options = IpcWriteOptions::try_new(8, false, MetadataVersion::V5)?;
        let options = options.try_with_compression(style.is_zstd.then_some(CompressionType::ZSTD))?;
        let mut stream = StreamWriter::try_new_with_options(Vec::new(), schema, options)?;
        Ok(IpcEncoder {
            schema: std::mem::take(stream.get_mut()),
            stream,
            sizes: Vec::new(),
            is_stream: style.is_stream,
        })
    }

    fn footer(sections: &[Section]) -> Result<Vec<u8>> {
        let (mut blocks, mut schema) = (Vec::new(), Vec::new());
        for Section { start, summary } in sections {
            let Some((own, sizes)) = codec::decode::<Summary>(summary)? else {
                return Ok(END_OF_STREAM.to_vec());
            };
            let mut offset = *start as i64;
            for (message, body) in sizes {
                blocks.push(Block::new(offset, message, body));
                offset += i64::from(message) + body;
            }
            schema = own;
        }
        let mut builder = flatbuffers::FlatBufferBuilder::new();
        let (dictionaries, batches) = (builder.create_vector::<Block>(&[]), builder.create_vector(&blocks));
        let schema =
            IpcSchemaEncoder::new().schema_to_fb_offset(&mut builder, &try_schema_from_ipc_buffer(&schema)?);
        let mut footer = FooterBuilder::new(&mut builder);
        footer.add_version(MetadataVersion::V5);
        footer.add_schema(schema);
        footer.add_dictionaries(dictionaries);
        footer.add_recordBatches(batches);
        let footer = footer.finish();
        builder.finish(footer, None);
        let footer = builder.finished_data();
        Ok([END_OF_STREAM, footer, &i32::try_from(footer.len())?.to_le_bytes(), MARK].concat())
    }
}

fn read_at(file: &File, offset: u64, size: u64) -> Result<Buffer> {
    if offset.saturating_add(size) > file.metadata()?.len() {
        return Err(Error::msg(DAMAGED));
    }
    let mut bytes = MutableBuffer::from_len_zeroed(size as usize);
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes.into())
}

fn message_size(prefix: &[u8]) -> u32 {
    prefix[PREFIX / 2..].first_chunk().copied().map_or(0, u32::from_le_bytes)
}

/// The size of the message at `start` with its body, or `None` at the end of the stream. A batch is
/// held whole, so one that unpacks to more than `most` bytes is refused.
fn checked_size(file: &File, start: u64, most: usize) -> Result<Option<u64>> {
    let size = u64::from(message_size(&read_at(file, start, PREFIX as u64)?));
    if size == 0 {
        return Ok(None);
    }
    let (bytes, body) = (read_at(file, start + PREFIX as u64, size)?, start + PREFIX as u64 + size);
    let message = root_as_message(&bytes).ok().context(DAMAGED)?;
    let stored = u64::try_from(message.bodyLength()).ok().context(DAMAGED)?;
    let batch = message.header_as_record_batch().or_else(|| message.header_as_dictionary_batch()?.data());
    let buffers = batch.filter(|batch| batch.compression().is_some()).and_then(|batch| batch.buffers());
    let mut unpacked = 0_u64;
    for buffer in buffers.iter().flatten().filter(|buffer| buffer.length() > 0) {
        let length = read_at(file, body.saturating_add(buffer.offset() as u64), 8)?;
        unpacked = unpacked
            .saturating_add(length.first_chunk().copied().map_or(0, i64::from_le_bytes).max(0) as u64);
    }
    if stored.max(unpacked) > most as u64 {
        return Err(too_large("a batch", most));
    }
    Ok(Some(body - start + stored))
}

/// One task's batches.
pub struct IpcEncoder {
    stream: StreamWriter<Vec<u8>>,
    schema: Vec<u8>,
    sizes: Vec<(i32, i64)>,
    is_stream: bool,
}

impl Encoder for IpcEncoder {
    fn write(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        self.stream.write(batch)?;
        let bytes = std::mem::take(self.stream.get_mut());
        let message = PREFIX + message_size(&bytes) as usize;
        self.sizes.push((i32::try_from(message)?, (bytes.len() - message) as i64));
        out.extend(bytes);
        Ok(())
    }

    fn summary(self) -> Result<Vec<u8>> {
        codec::encode::<Summary>(&(!self.is_stream).then_some((self.schema, self.sizes)))
    }
}
