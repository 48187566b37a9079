//! A loopback proxy in front of MinIO that spoils some requests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

/// What clients are to take as their timeout, in seconds.
pub const TIMEOUT: &str = "1";
const TOO_LATE: Duration = Duration::from_millis(1200);

struct Plan {
    target: String,
    random: Mutex<fastrand::Rng>,
    is_stopped: AtomicBool,
    /// How many writes were refused, lost their reply, and arrived after their timeout.
    spoiled: [AtomicU32; 3],
}

pub struct Proxy {
    pub address: String,
    plan: Arc<Plan>,
}

impl Proxy {
    pub fn start(target: &str, seed: u64) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (random, (is_stopped, spoiled)) =
            (Mutex::new(fastrand::Rng::with_seed(seed)), Default::default());
        let plan = Arc::new(Plan { target: target.to_owned(), random, is_stopped, spoiled });
        let shared = plan.clone();
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !shared.is_stopped.load(Relaxed)) {
                let plan = shared.clone();
                thread::spawn(move || plan.serve(client?));
            }
        });
        Proxy { address, plan }
    }

    /// Whether each kind of fault has hit a write this often.
    pub fn has_spoiled(&self, times: u32) -> bool {
        self.plan.spoiled.iter().all(|count| count.load(Relaxed) >= times)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.plan.is_stopped.store(true, Relaxed);
        let _ = TcpStream::connect(&self.address);
    }
}

/// The request, changed to end its connection.
fn read_request(client: &TcpStream) -> io::Result<Vec<u8>> {
    let (mut reader, mut request, mut length) = (BufReader::new(client), String::new(), 0);
    for line in reader.by_ref().lines() {
        let line = line?;
        if line.is_empty() {
            break;
        }
        length = line.strip_prefix("content-length: ").map_or(length, |it| it.parse().unwrap());
        request += &(line + "\r\n");
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body)?;
    Ok([request.as_bytes(), b"connection: close\r\n\r\n", &body].concat())
}

impl Plan {
    fn serve(&self, mut client: TcpStream) -> io::Result<()> {
        let request = read_request(&client)?;
        let is_write = request.starts_with(b"PUT");
        let fault = match self.random.lock().unwrap().u32(..if is_write { 40 } else { 200 }) {
            0..2 => Some(0),
            2..4 => Some(1),
            4 => Some(2),
            _ => None,
        };
        fault.map(|kind| self.spoiled[kind].fetch_add(is_write.into(), Relaxed));
        match fault {
            Some(0) => {
                let reply = "HTTP/1.1 503 Slow Down\r\ncontent-length: 0\r\nconnection: close";
                return write!(client, "{reply}\r\n\r\n");
            }
            Some(2) => thread::sleep(TOO_LATE),
            _ => {}
        }
        let (mut server, mut reply) = (TcpStream::connect(&self.target)?, Vec::new());
        server.write_all(&request)?;
        // MinIO may reset the connection after it has refused a write.
        let _ = server.read_to_end(&mut reply);
        if fault.is_none() { client.write_all(&reply) } else { Ok(()) }
    }
}
