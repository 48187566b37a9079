//! The commands. Each module holds the arguments and the adapter of a few related ones.

mod blocks;
mod completions;
mod derive;
mod describe;
mod events;
mod export;
mod files;
mod fsck;
mod index;
mod look;
mod manage;
mod private;
mod provenance;
mod remote;
mod search;
mod serve;
mod sql;
mod stream;
mod upkeep;
mod write;
mod writers;

use clap::Subcommand;

use crate::Context;
use crate::failure::Result;

#[derive(Subcommand)]
pub enum Command {
    /// Make a store and its signing key
    Init(upkeep::Init),
    /// Import a file as the first version of a dataset
    Create(write::Create),
    /// Add rows
    Append(write::Append),
    /// Add or replace rows by key
    #[command(after_help = "Example: cullet upsert oil corrections.csv -m \"March, revised\"")]
    Upsert(write::Edit),
    /// Remove rows that a file quotes in full
    #[command(after_help = "Example: cullet get oil --key 2026-03-02 | cullet redact oil -")]
    Redact(write::Edit),
    /// Make a file the whole new state
    Snapshot(write::Snapshot),
    /// Apply Bloklinx records
    Apply(write::Apply),
    /// Print rows by number or key
    Get(export::Get),
    /// Write a whole state as a file or a CAR archive
    Export(export::Export),
    /// Publish a dataset to a folder, a bucket or a Cullet server
    Push(remote::Push),
    /// Copy a published dataset, or bring the copy up to date, after verifying it
    Pull(remote::Pull),
    /// Query datasets with SQL
    Sql(sql::Sql),
    /// Find rows by their words, best first
    Search(search::Search),
    /// Store a query's result as a dataset that can be replayed, or bring one up to date
    Derive(derive::Derive),
    /// List the datasets
    List(look::List),
    /// Describe a state
    Show(look::Show),
    /// List versions and fragments, newest first
    Log(look::Log),
    /// Compare two states
    Diff(look::Diff),
    /// Show every change of one row
    History(look::History),
    /// Show or change a dataset's description
    Meta(describe::Describe),
    /// Show or change the columns, types and key
    Schema(describe::Alter),
    /// Name a state, or list the names
    Tag(manage::Tag),
    /// Bring an earlier state back as a new version
    Revert(manage::Revert),
    /// Give a dataset another name
    Rename(manage::Rename),
    /// Remove a dataset, or undo that
    Remove(manage::Remove),
    /// Show or change when a dataset is compacted
    Config(manage::Config),
    /// Fold pending fragments into a new version
    Compact(upkeep::Compact),
    /// Add, list or drop indexes
    #[command(subcommand)]
    Index(index::Index),
    /// Check hashes, signatures, authority, indexes and every step of history
    Verify(provenance::Verify),
    /// Write a small file that proves one row, or the absence of a key, to anyone
    Prove(provenance::Prove),
    /// Print the key that this store signs with, or rotate it
    Whoami(writers::Whoami),
    /// Show or change who may write to a dataset, and who owns it
    #[command(subcommand)]
    Writer(writers::Writer),
    /// Commit to data that stays out of the store; check, disclose or erase it
    Private(private::Private),
    /// Import Ceramic events, and see which wait
    #[command(subcommand)]
    Events(events::Events),
    /// Look at a Ceramic stream
    #[command(subcommand)]
    Stream(stream::Stream),
    /// Store and read single blocks
    #[command(subcommand)]
    Block(blocks::Block),
    /// Keep blocks that belong to no dataset
    #[command(subcommand)]
    Pin(blocks::Pins),
    /// Store the blocks of a CAR archive, or restore the dataset in it
    Import(blocks::Import),
    /// Check every stored byte, and rebuild the index; or salvage a damaged store
    Fsck(fsck::Fsck),
    /// Free what no dataset, tag or pin needs
    Gc(upkeep::Gc),
    /// Give up a dataset's old history
    Prune(upkeep::Prune),
    /// Serve blocks and datasets over HTTP, and compact datasets when they are due
    Serve(serve::Serve),
    /// Print the token that HTTP clients write with
    #[command(after_help = "Example: cullet token")]
    Token,
    /// Print the script that makes a shell complete these commands
    Completions(completions::Completions),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<()> {
        match self {
            Command::Init(command) => command.run(context),
            Command::Create(command) => command.run(context),
            Command::Append(command) => command.run(context),
            Command::Upsert(command) => command.run(context, cullet_fragments::Repository::upsert),
            Command::Redact(command) => command.run(context, cullet_fragments::Repository::redact),
            Command::Snapshot(command) => command.run(context),
            Command::Apply(command) => command.run(context),
            Command::Get(command) => command.run(context),
            Command::Export(command) => command.run(context),
            Command::Push(command) => command.run(context),
            Command::Pull(command) => command.run(context),
            Command::Sql(command) => command.run(context),
            Command::Search(command) => command.run(context),
            Command::Derive(command) => command.run(context),
            Command::List(command) => command.run(context),
            Command::Show(command) => command.run(context),
            Command::Log(command) => command.run(context),
            Command::Diff(command) => command.run(context),
            Command::History(command) => command.run(context),
            Command::Meta(command) => command.run(context),
            Command::Schema(command) => command.run(context),
            Command::Tag(command) => command.run(context),
            Command::Revert(command) => command.run(context),
            Command::Rename(command) => command.run(context),
            Command::Remove(command) => command.run(context),
            Command::Config(command) => command.run(context),
            Command::Compact(command) => command.run(context),
            Command::Index(command) => command.run(context),
            Command::Verify(command) => command.run(context),
            Command::Prove(command) => command.run(context),
            Command::Whoami(command) => command.run(context),
            Command::Writer(command) => command.run(context),
            Command::Private(command) => command.run(context),
            Command::Events(command) => command.run(context),
            Command::Stream(command) => command.run(context),
            Command::Block(command) => command.run(context),
            Command::Pin(command) => command.run(context),
            Command::Import(command) => command.run(context),
            Command::Fsck(command) => command.run(context),
            Command::Gc(command) => command.run(context),
            Command::Prune(command) => command.run(context),
            Command::Serve(command) => command.run(context),
            Command::Token => serve::token(context),
            Command::Completions(command) => command.run(),
        }
    }
}
