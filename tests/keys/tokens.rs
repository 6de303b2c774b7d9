//! A token's name may be a person's.

use super::*;

#[test]
fn a_tokens_name_is_sealed_and_is_erased_when_the_token_goes() {
    let mut gateway = Gateway::running("");
    gateway.add_tenant("acme", json!({}));
    let requests = [json!({"role": "auditor"}), json!({"role": "viewer", "tenant": "acme"})];
    let ids = requests.map(|mut request| {
        request["name"] = "jane@example.com".into();
        gateway.issue(request).0
    });
    let head = gateway.get("/v1/stats")["head"].clone();
    let names = |gateway: &Gateway| {
        ids.each_ref().map(|id| gateway.get(&format!("/v1/tokens/{id}?as_of={head}"))["name"].clone())
    };
    gateway.stop();
    gateway.start();
    assert_eq!(names(&gateway), ["jane@example.com", "jane@example.com"]);
    assert_eq!(gateway.items("/v1/tokens")[1]["name"], "jane@example.com");
    gateway.assert_nowhere("jane@");

    gateway.api("DELETE", &format!("/v1/tokens/{}", ids[0]), Value::Null).expect(204);
    assert_eq!(names(&gateway), [Value::Null, "jane@example.com".into()]);
    gateway.api("DELETE", "/v1/tenants/acme", Value::Null).expect(204);
    assert_eq!(names(&gateway), [Value::Null, Value::Null]);
}
