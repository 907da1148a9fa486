//! A server that writes its own bytes, for answers that a well-behaved HTTP library will not give.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    time::Duration,
};

use super::Asked;

/// Runs `script` for each connection, closes it afterwards, and returns `127.0.0.1:PORT`.
pub fn socket(script: impl Fn(&mut TcpStream) -> io::Result<()> + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let script = Arc::new(script);
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let script = script.clone();
            std::thread::spawn(move || script(&mut stream?));
        }
    });
    address
}

/// Reads one HTTP request from each connection, lets `script` answer it, and returns the server's URL.
pub fn wire(script: impl Fn(&Asked, &mut TcpStream) -> io::Result<()> + Send + Sync + 'static) -> String {
    format!("http://{}", socket(move |stream| script(&read_request(stream)?, stream)))
}

fn read_request(stream: &TcpStream) -> io::Result<Asked> {
    let mut input = BufReader::new(stream);
    let mut lines = input.by_ref().lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let words: Vec<_> = first.split(' ').collect();
    let mut asked = Asked::new(words[0], words[1]);
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(": ") else { break };
        asked = asked.with(&name.to_lowercase(), value);
    }
    let mut body = vec![0; asked.header("content-length").parse().unwrap_or(0)];
    input.read_exact(&mut body)?;
    Ok(Asked { body: body.into(), ..asked })
}

/// Writes a status line and headers. Unless they give a length, closing the connection ends the body.
pub fn head(out: &mut TcpStream, status: u16, headers: &[&str]) -> io::Result<()> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    out.write_all(format!("HTTP/1.1 {status} Status\r\nconnection: close\r\n{headers}\r\n").as_bytes())
}

/// Writes `piece` ten times a second, until the client hangs up.
pub fn drip(out: &mut TcpStream, piece: &[u8]) -> io::Result<()> {
    loop {
        out.write_all(piece)?;
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Writes `piece` again and again, until the client hangs up.
pub fn flood(out: &mut TcpStream, piece: &[u8]) -> io::Result<()> {
    loop {
        out.write_all(piece)?;
    }
}

/// A SOCKS 5 proxy that takes any name to be this machine. Gives its `127.0.0.1:PORT`.
pub fn socks_proxy() -> String {
    socket(|client| {
        let read = |client: &mut TcpStream, count: u8| {
            let mut bytes = vec![0; count.into()];
            io::Read::read_exact(client, &mut bytes).map(|()| bytes)
        };
        let methods = read(client, 2)?[1];
        read(client, methods)?;
        client.write_all(&[5, 0])?;
        let [_, _, _, 3, length] = read(client, 5)?[..] else {
            return Err(io::Error::other("it gave no name"));
        };
        read(client, length)?;
        let port = read(client, 2)?;
        let mut server = TcpStream::connect(("127.0.0.1", u16::from_be_bytes([port[0], port[1]])))?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        let (mut from_client, mut to_server) = (client.try_clone()?, server.try_clone()?);
        std::thread::spawn(move || {
            let _ = io::copy(&mut from_client, &mut to_server);
            to_server.shutdown(std::net::Shutdown::Write)
        });
        io::copy(&mut server, client)?;
        client.shutdown(std::net::Shutdown::Both)
    })
}
