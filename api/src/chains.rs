//! The job that asks the chains again about time events that wait for them.

use crate::app::App;
use crate::work::Lane;

/// It looks once in so many of the server's polls.
const POLLS: u32 = 15;

/// Runs until the server stops.
pub(crate) async fn run(app: App) {
    while !app.config.chains.is_empty() {
        let retried = app.run(Lane::Write, |app| {
            app.events.retry_waiting(|refused| {
                tracing::warn!(event = ?refused.source, "refused: {:?}", refused.reason);
            })
        });
        match retried.await {
            Ok(imported) if imported.admitted > 0 => app.changed.notify_waiters(),
            Ok(_) => {}
            Err(problem) => tracing::warn!("cannot retry the waiting time events: {problem}"),
        }
        tokio::select! {
            () = tokio::time::sleep(app.config.limits.poll * POLLS) => {}
            () = app.stopped() => return,
        }
    }
}
