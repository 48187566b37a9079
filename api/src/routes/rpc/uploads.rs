//! The multipart bodies of the RPC. Every part is staged before any is committed.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use cullet_store::{Cid, Pin, Stage};
use futures_util::TryStreamExt;
use percent_encoding::percent_decode_str;
use utoipa::ToSchema;

use crate::app::App;
use crate::problem::{Problem, Result};
use crate::upload::{self, Upload};
use crate::work::Lane;

/// The reply has a line for each part, and is held in memory.
const MAX_PARTS: usize = 65_536;

/// One part for each input.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub(super) struct Parts {
    #[schema(format = Binary)]
    file: String,
}

/// Blocks that are not committed yet.
pub(super) struct Staged(pub Arc<Stage>);

impl Drop for Staged {
    /// Dropping a stage may delete files, which is no work for an async thread.
    fn drop(&mut self) {
        let empty = Arc::new(self.0.store().stage());
        let stage = std::mem::replace(&mut self.0, empty);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || drop(stage));
        }
    }
}

impl Staged {
    pub async fn commit(self, app: &App, pins: Vec<Cid>) -> Result<()> {
        app.run(Lane::Write, move |app| app.store().commit_pinned(&self.0, &pins, Pin::Recursive))
            .await
    }
}

fn malformed(error: multer::Error) -> Problem {
    let refusal = |cause: &dyn std::fmt::Display| {
        Problem::bad_request(format_args!("the body is not valid multipart/form-data: {cause}"))
    };
    match error {
        multer::Error::StreamReadFailed(cause) => {
            cause.downcast().map_or_else(|cause| refusal(&cause), |problem: Box<Problem>| *problem)
        }
        other => refusal(&other),
    }
}

/// Calls `take` with the file name and content of each part, of at most `limit` bytes.
pub(super) async fn stage_each<T: Send + 'static>(
    app: &App,
    request: Request,
    limit: u64,
    take: impl Fn(&Stage, String, Upload) -> Result<T> + Copy + Send + 'static,
) -> Result<(Staged, Vec<T>)> {
    let media_type = request.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let boundary = multer::parse_boundary(media_type.unwrap_or_default()).map_err(malformed)?;
    let mut parts = multer::Multipart::new(upload::chunks(app, request, u64::MAX)?, boundary);
    let (staged, mut taken) = (Staged(Arc::new(app.store().stage())), Vec::new());
    while let Some(part) = parts.next_field().await.map_err(malformed)? {
        let kind = part.content_type().map(|kind| kind.essence_str());
        if matches!(kind, Some("application/x-directory" | "application/symlink")) {
            return Err(Problem::bad_request(
                "directories and symbolic links are not supported; add them to a Kubo repository, \
                 and bring them here with `dag export` and `dag import`",
            ));
        }
        if taken.len() == MAX_PARTS {
            return Err(Problem::bad_request(format_args!(
                "send at most {MAX_PARTS} files at once"
            )));
        }
        let name = part.file_name().unwrap_or_default().replace('+', " ");
        let name = percent_decode_str(&name).decode_utf8_lossy().into_owned();
        let content = Upload::receive(app, part.map_err(malformed), limit).await?;
        let stage = staged.0.clone();
        taken.push(app.run(content.lane(), move |_| take(&stage, name, content)).await?);
    }
    if taken.is_empty() {
        return Err(Problem::bad_request("the body holds no file"));
    }
    Ok((staged, taken))
}
