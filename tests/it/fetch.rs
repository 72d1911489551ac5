//! `dataset fetch`, against a server on this machine.

use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;
use std::process::Command;

use crate::support::*;

/// Answers one request with a status and the first `sent` bytes of `body`.
fn serve(status: &'static str, body: Vec<u8>, sent: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/file", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
        write!(socket, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len()).unwrap();
        socket.write_all(&body[..sent.min(body.len())]).unwrap();
    });
    address
}

fn archive(members: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in members {
        zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(contents.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn edge_list(header: &str, events: &[Event]) -> String {
    events.iter().fold(format!("{header}\n"), |text, (src, dst, time)| text + &format!("{src},{dst},{time}.0,0,0\n"))
}

fn cached(cache: &Folder, arguments: &str) -> Command {
    let mut command = command(arguments);
    command.env("EDGETIDE_CACHE", cache.path("cache")).env("NO_PROXY", "127.0.0.1");
    command
}

#[test]
fn a_fetched_set_is_cached_and_evaluated_by_name() {
    let (cache, events) = (Folder::new(), stream(&mut rng(1), 59_835, 300));
    let address = serve("200 OK", archive(&[("uci/ml_uci.csv", &edge_list("u,i,ts,label,idx", &events))]), usize::MAX);
    assert_mentions(succeed(&mut cached(&cache, &format!("dataset fetch uci --from {address}"))), &["events.parquet"]);
    assert_mentions(succeed(&mut cached(&cache, "dataset list uci")), &["Panzarasa", "59,835", "events.parquet"]);
    assert_eq!(succeed(&mut cached(&cache, "dataset list")).matches("  yes  ").count(), 1);
    assert_eq!(succeed(&mut cached(&cache, "eval uci")), run(&events, "").to_string());
}

#[test]
fn a_tgb_set_comes_with_its_negatives_and_its_numbering() {
    let (cache, events) = (Folder::new(), stream(&mut rng(1), 59_835, 300));
    let edges = edge_list("user_id,item_id,timestamp,state_label,comma_separated_list_of_features", &events);
    let members = [
        ("tgbl-uci_edgelist.csv", edges.as_str()),
        ("tgbl-uci_val_ns.pkl", "validation"),
        ("tgbl-uci_test_ns.pkl", "test"),
    ];
    let printed =
        succeed(cached(&cache, "dataset fetch tgbl-uci --from").arg(cache.file("by-hand.zip", archive(&members))));
    let paths: Vec<_> = printed.lines().collect();
    assert_eq!(std::fs::read_to_string(paths[2]).unwrap(), "test");
    let shift = events.iter().map(|event| event.0).max().unwrap() + 1;
    assert!(
        crate::sampled::column(&crate::sampled::read_parquet(paths[0].as_ref()), "dst")
            .into_iter()
            .eq(events.iter().map(|event| event.1 + shift))
    );
}

#[test]
fn a_first_run_makes_no_request_and_needs_no_cache() {
    let (folder, proxy) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("http://{}", proxy.local_addr().unwrap());
    let watched = |arguments: &str| {
        let mut command = command(arguments);
        command.env_clear().env("ALL_PROXY", &address).env("EDGETIDE_CACHE", folder.path("cache"));
        command.current_dir(folder.path(""));
        command
    };
    // A file wins over the catalogue's entry of the same name.
    folder.file("uci", edge_list("u,i,ts,label,idx", &stream(&mut rng(1), 500, 30)));
    for arguments in ["dataset list", "dataset generate events.csv", "eval uci", "eval events.csv --report page.html"] {
        succeed(&mut watched(arguments));
    }
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err() && !folder.path("cache").exists());

    // A download does arrive there.
    proxy.set_nonblocking(false).unwrap();
    let mut fetch = watched(&format!("dataset fetch uci --from {}", serve("404 Not Found", Vec::new(), 0)));
    let asked = std::thread::spawn(move || proxy.accept().is_ok());
    assert!(!fail(&mut fetch, 1).contains("404") && asked.join().unwrap());
}

#[test]
fn a_bad_download_is_explained_and_leaves_nothing() {
    let short = archive(&[("ml_uci.csv", &edge_list("u,i,ts,label,idx", &stream(&mut rng(1), 500, 30)))]);
    let cases = [
        ("uci", serve("200 OK", short.clone(), 100), "cut off"),
        ("uci", serve("404 Not Found", Vec::new(), 0), "404"),
        ("uci", serve("200 OK", short.clone(), usize::MAX), "500 events where uci should have 59835"),
        ("enron", serve("200 OK", short, usize::MAX), "no ml_enron.csv"),
        ("collegemsg", serve("200 OK", b"1 2 3\n".to_vec(), usize::MAX), "checksum"),
    ];
    for (name, address, reason) in cases {
        let cache = Folder::new();
        assert_mentions(
            fail(&mut cached(&cache, &format!("dataset fetch {name} --from {address}")), 1),
            &[&address, reason],
        );
        assert_eq!(cache.path("cache").join(name).read_dir().unwrap().count(), 0);
    }
    assert_mentions(fail(&mut cached(&Folder::new(), "dataset list wikipeda"), 2), &["did you mean wikipedia?"]);
}
