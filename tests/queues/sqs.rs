//! What is particular to SQS, shown against moto.

use std::fs;

use serde_json::json;

use super::brokers::moto::Moto;
use super::*;

suite::suite!(Moto, "needs moto_server", a_long_wait_does_not_give_the_message_to_another);

#[test]
#[ignore = "needs moto_server"]
fn attributes_are_headers() {
    let moto = Moto::start();
    let attributes = json!({
        "Region": { "DataType": "String", "StringValue": "north" },
        "Raw": { "DataType": "Binary", "BinaryValue": "/wA=" },
        "SessionToken": { "DataType": "String", "StringValue": "hunter2" },
    });
    let body = r#"{"detail":{"type":"job.done"}}"#;
    let sent = moto
        .call("SendMessage", json!({ "QueueUrl": moto.url(), "MessageBody": body, "MessageAttributes": attributes }));
    let job = reading(&moto, "event_pointer = '/detail/type'").job_in_full(0);
    assert_eq!(json!([job["external_id"], job["event_type"]]), json!([sent["MessageId"], "job.done"]));
    assert_eq!(["region", "raw", "sessiontoken"].map(|name| &job["headers"][name]), ["north", ":/wA=:", "«redacted»"]);
}

#[test]
#[ignore = "needs moto_server"]
fn a_fifo_queues_dead_letters_go_where_its_redrive_policy_says() {
    let graveyard = Moto::with(format!("{}.fifo", fresh_id()), json!({ "FifoQueue": "true" }));
    let target = format!("arn:aws:sqs:eu-west-1:123456789012:{}", graveyard.queue);
    let policy = json!({ "deadLetterTargetArn": target, "maxReceiveCount": 5 }).to_string();
    let moto = Moto::with(format!("{}.fifo", fresh_id()), json!({ "FifoQueue": "true", "RedrivePolicy": policy }));
    moto.publish(&[vec![vec![b'a'; 21]], numbered(0..25)].concat());
    assert_eq!(reading(&moto, "max_body = 20").job_bodies(25), numbered(0..25));
    assert_eq!(graveyard.receive(&graveyard.url()), [[b'a'; 21]]);
}

#[test]
#[ignore = "needs moto_server"]
fn a_profiles_key_signs_requests_that_moto_verifies() {
    let moto = Moto::alone();
    moto.publish(&numbered(0..1));
    let form = [("Content-Type", "application/x-www-form-urlencoded".to_owned())];
    let iam =
        |action: &str| moto.post("iam", "/", &form, &format!("Version=2010-05-08&UserName=bot&Action={action}")).text();
    iam("CreateUser");
    let policy = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sqs:*","Resource":"*"}]}"#;
    iam(&format!("PutUserPolicy&PolicyName=all&PolicyDocument={policy}"));
    let key = iam("CreateAccessKey");
    let [id, secret] =
        ["<AccessKeyId>", "<SecretAccessKey>"].map(|tag| key.split(tag).nth(1).unwrap().split('<').next().unwrap());
    moto.post("moto_api", "/moto-api/reset-auth", &[("Content-Type", "text/plain".into())], "0");

    let mut gateway = gateway_for(&moto, "").with_env("AWS_ACCESS_KEY_ID", id);
    gateway.start();
    assert!(gateway.health_becomes("unreachable")["cause"].as_str().unwrap().contains("403"));
    gateway.env.retain(|name, _| !name.contains("ACCESS_KEY"));
    let profile = format!("[default]\naws_access_key_id = {id}\naws_secret_access_key = {secret}\n");
    fs::write(gateway.path("credentials"), profile).unwrap();
    gateway.env.insert("AWS_SHARED_CREDENTIALS_FILE".into(), "credentials".into());
    gateway.start();
    assert_eq!(gateway.jobs(1)[0]["verify_detail"], format!("sqs key: {id}"));
}
