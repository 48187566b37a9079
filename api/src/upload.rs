//! Request bodies. One is taken in whole before any work starts, so a slow or dropped upload holds
//! no thread and no lock, and leaves nothing behind.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, Write};
use std::pin::pin;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_ENCODING;
use bytes::Bytes;
use cullet_fragments::rows::Input;
use cullet_store::MAX_BLOCK;
use futures_util::{Stream, TryStreamExt, stream};

use crate::app::{App, Shared};
use crate::config::Limits;
use crate::problem::{Problem, Result};
use crate::work::Lane;

/// A body that grows past this goes to a nameless file in the store's folder, this much at a time.
const MEMORY_BYTES: usize = 256 << 10;

/// A whole request body.
pub(crate) struct Upload {
    /// Its start, if it is long.
    file: Option<File>,
    rest: Vec<u8>,
    pub size: u64,
}

/// A whole request body of at most one block's size.
pub(crate) struct BlockUpload(pub Upload);

fn too_large(limit: u64) -> Problem {
    let detail = format!("the body is over the limit of {limit} bytes");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail)
}

fn spool_failed(error: io::Error) -> Problem {
    Problem::internal(format_args!("cannot hold an upload: {error}"), Some(error.kind()))
}

/// The body of `request`, which fails if it stalls or grows past `limit` or the server's own.
pub(crate) fn chunks(
    app: &App,
    request: Request,
    limit: u64,
) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
    if request.headers().get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        let detail = "Content-Encoding is not supported; compressed rows are recognised without it";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
    }
    let Limits { upload_bytes, patience, .. } = app.config.limits;
    let (body, limit) = (request.into_body(), limit.min(upload_bytes));
    if body.size_hint().lower() > limit {
        return Err(too_large(limit));
    }
    Ok(stream::try_unfold((body.into_data_stream(), limit), move |(mut body, room)| async move {
        let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving");
        let broken = |cause| Problem::bad_request(format_args!("the body broke off: {cause}"));
        let next = tokio::time::timeout(patience, body.try_next()).await;
        let Some(chunk) = next.map_err(stalled)?.map_err(broken)? else { return Ok(None) };
        let room = room.checked_sub(chunk.len() as u64).ok_or_else(|| too_large(limit))?;
        Ok(Some((chunk, (body, room))))
    }))
}

impl Upload {
    /// Takes in all of `chunks`, which may hold at most `limit` bytes.
    pub async fn receive(
        app: &App,
        chunks: impl Stream<Item = Result<Bytes>>,
        limit: u64,
    ) -> Result<Upload> {
        let mut upload = Upload { file: None, rest: Vec::new(), size: 0 };
        let mut chunks = pin!(chunks);
        while let Some(chunk) = chunks.try_next().await? {
            upload.size += chunk.len() as u64;
            if upload.size > limit {
                return Err(too_large(limit));
            }
            upload.rest.extend_from_slice(&chunk);
            if upload.rest.len() > MEMORY_BYTES {
                let spill = move |app: &Shared| {
                    let new = || tempfile::tempfile_in(app.store().path());
                    let mut file = upload.file.map_or_else(new, Ok).map_err(spool_failed)?;
                    file.write_all(&upload.rest).map_err(spool_failed)?;
                    upload.rest.clear();
                    Ok::<_, Problem>(Upload { file: Some(file), ..upload })
                };
                upload = app.run(Lane::Write, spill).await?;
            }
        }
        Ok(upload)
    }

    /// Where the work on a body of this size belongs.
    pub fn lane(&self) -> Lane {
        Lane::for_write_of(self.size)
    }

    /// Reads it from its start. This blocks.
    pub fn reader(&self) -> Result<Box<dyn Read + Send + '_>> {
        let rest = Cursor::new(&self.rest);
        let Some(mut file) = self.file.as_ref() else { return Ok(Box::new(rest)) };
        file.rewind().map_err(spool_failed)?;
        Ok(Box::new(file.chain(rest)))
    }

    /// As a source of rows. This blocks.
    pub fn input(&self) -> Result<Input<'_>> {
        const NAME: &str = "the request body";
        Ok(cullet_query::readable(match self.file {
            None => Input::bytes(NAME, &self.rest),
            Some(_) => Input::reader(NAME, self.reader()?),
        }))
    }

    /// All of it in memory. This blocks.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        if self.file.is_none() {
            return Ok(self.rest);
        }
        let mut bytes = Vec::with_capacity(self.size as usize);
        self.reader()?.read_to_end(&mut bytes).map_err(spool_failed)?;
        Ok(bytes)
    }

    pub async fn of(request: Request, app: &App, limit: u64) -> Result<Upload> {
        Upload::receive(app, chunks(app, request, limit)?, limit).await
    }
}

impl FromRequest<App> for Upload {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<Upload> {
        Upload::of(request, app, u64::MAX).await
    }
}

impl FromRequest<App> for BlockUpload {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &App) -> Result<BlockUpload> {
        Upload::of(request, app, MAX_BLOCK as u64).await.map(BlockUpload)
    }
}
