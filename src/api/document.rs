//! The OpenAPI document: what the annotations give, and then what they cannot say or say wrongly.

use std::sync::LazyLock;

use hookledger_schemas::event::Data;
use http::{Method, StatusCode};
use serde_json::{Map, Value, json};
use utoipa::OpenApi;

use super::input::SHOWN_ONLY;
use crate::problem::Problem;

const SCHEMAS: &str = "#/components/schemas/";
/// What a GET gave of these can be put back.
const SETTINGS: [&str; 4] = ["Source", "Tenant", "Target", "Route"];
/// Lists that may be written as their only item.
const ONE_OR_SEVERAL: [&str; 14] = [
    "/Source/properties/secret",
    "/Source/properties/known_events",
    "/Tenant/properties/installations",
    "/Tenant/properties/owners",
    "/Target/properties/secret",
    "/Target/properties/retry_on",
    "/Target/properties/notices",
    "/Route/properties/targets",
    "/Route/properties/match/additionalProperties",
    "/Route/properties/exclude/additionalProperties",
    "/Ack/properties/receipts",
    "/Nack/properties/receipts",
    "/ReplayOne/properties/targets",
    "/ReplayMany/properties/targets",
];
/// Values that may be written as another type too.
const OTHER_TYPES: [(&str, &str); 11] = [
    ("/Span", "number"),
    ("/Size", "number"),
    ("/Retention", "string"),
    ("/Quotas/properties/rate", "integer"),
    ("/Target/properties/rate", "integer"),
    ("/Target/properties/retry_on/items", "integer"),
    ("/Target/properties/channel", "integer"),
    ("/Target/properties/thread", "integer"),
    ("/Target/properties/chat", "integer"),
    ("/Target/properties/topic", "integer"),
    ("/NewMember/properties/subject", "integer"),
];

#[derive(OpenApi)]
#[openapi(info(title = "hookledger", license(name = "Apache-2.0")), security(("token" = [])), components(schemas(Problem)))]
struct Heading;

pub static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document = json!(Heading::openapi().merge_from(super::routes().into_openapi()));
    let derived = document["components"]["schemas"].clone();
    visit(&mut document, &|schema| {
        flatten(schema, &derived);
        name_unsigned(schema);
    });
    for (path, operations) in members(&mut document["paths"]) {
        for (method, operation) in members(operations) {
            describe_input(operation, &derived);
            describe_problems(path, method, operation);
        }
    }
    let components = &mut document["components"];
    components["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    pair_event_types(&mut components["schemas"]);
    narrow_inputs(&mut components["schemas"]);
    widen_inputs(&mut components["schemas"]);
    document
});

/// Whether the document has this operation, and gives it no query parameter.
pub fn takes_no_query(method: &Method, path: &str) -> bool {
    let operation = &DOCUMENT["paths"][path][method.as_str().to_ascii_lowercase()];
    operation.is_object() && !items(&operation["parameters"]).iter().any(|parameter| parameter["in"] == "query")
}

fn members(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flatten()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn visit(value: &mut Value, change: &impl Fn(&mut Map<String, Value>)) {
    match value {
        Value::Object(fields) => {
            change(fields);
            fields.values_mut().for_each(|field| visit(field, change));
        }
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
        _ => {}
    }
}

fn resolve<'a>(schema: &'a Value, schemas: &'a Value) -> &'a Value {
    schema["$ref"].as_str().and_then(|name| name.strip_prefix(SCHEMAS)).map_or(schema, |name| &schemas[name])
}

/// An answer with flattened parts is one object. As an `allOf` it would fit nothing, since settings allow no other field.
fn flatten(schema: &mut Map<String, Value>, schemas: &Value) {
    let Some(Value::Array(mut parts)) = schema.remove("allOf") else { return };
    let (mut properties, mut required) = (Map::new(), Vec::new());
    while let Some(part) = parts.pop() {
        let part = resolve(&part, schemas);
        parts.extend_from_slice(items(&part["allOf"]));
        required.extend_from_slice(items(&part["required"]));
        properties.extend(part["properties"].as_object().cloned().unwrap_or_default());
    }
    properties.retain(|_, property| property["writeOnly"] != true && property["items"]["writeOnly"] != true);
    schema.extend([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
        ("required".into(), required.into()),
    ]);
}

/// The derived formats are the signed ones, which hold only half of the range.
fn name_unsigned(schema: &mut Map<String, Value>) {
    let (format, maximum) = match schema.get("format").and_then(Value::as_str) {
        _ if !schema.contains_key("minimum") => return,
        Some("int32") => ("uint32", u32::MAX.into()),
        Some("int64") => ("uint64", u64::MAX),
        _ => return,
    };
    schema.insert("format".into(), format.into());
    schema.entry("maximum").or_insert(maximum.into());
}

/// An empty parameter is an absent one, and no body is an empty object. Null is neither.
fn describe_input(operation: &mut Value, schemas: &Value) {
    for parameter in operation.get_mut("parameters").and_then(Value::as_array_mut).into_iter().flatten() {
        if parameter["in"] == "query" && parameter["required"] != true {
            parameter["allowEmptyValue"] = true.into();
        }
    }
    let Some(body) = operation.get_mut("requestBody") else { return };
    let Some(schema) = body.pointer_mut("/content/application~1json/schema") else { return };
    if let Some(object) = items(&schema["oneOf"]).iter().find(|choice| choice["type"] != "null") {
        *schema = object.clone();
    }
    body["required"] = (!items(&resolve(schema, schemas)["required"]).is_empty()).into();
}

fn describe_problems(path: &str, method: &str, operation: &mut Value) {
    let (has_body, is_change) = (operation.get("requestBody").is_some(), method != "get");
    let names_something = is_change || operation.get("parameters").is_some();
    let statuses = [
        (StatusCode::BAD_REQUEST, has_body),
        (StatusCode::UNAUTHORIZED, true),
        (StatusCode::FORBIDDEN, true),
        (StatusCode::NOT_FOUND, names_something),
        (StatusCode::REQUEST_TIMEOUT, has_body),
        (StatusCode::CONFLICT, is_change || path.ends_with("/connection")),
        (StatusCode::GONE, path.starts_with("/v1/deliveries/")),
        (StatusCode::PAYLOAD_TOO_LARGE, has_body),
        (StatusCode::UNPROCESSABLE_ENTITY, true),
        (StatusCode::INTERNAL_SERVER_ERROR, true),
        (StatusCode::SERVICE_UNAVAILABLE, true),
    ];
    let content = json!({"application/problem+json": {"schema": {"$ref": format!("{SCHEMAS}Problem")}}});
    for (status, _) in statuses.into_iter().filter(|(_, can_happen)| *can_happen) {
        operation["responses"][status.as_str()] = json!({"description": status.canonical_reason(), "content": content});
    }
}

/// Many types have the same `data`, so only `type` tells them apart.
fn pair_event_types(schemas: &mut Value) {
    let shapes = schemas.as_object_mut().and_then(|schemas| schemas.remove("EventData")).unwrap_or_default();
    let pair = |(name, data)| json!({"title": name, "properties": {"type": {"const": name}, "data": data}});
    let event = &mut schemas["EventShape"];
    event["oneOf"] = Data::TYPES.iter().zip(items(&shapes["oneOf"])).map(pair).collect();
    event["properties"]["data"] = json!({"type": "object"});
}

fn narrow_inputs(schemas: &mut Value) {
    let closed = |required: &[&str], properties: Value| json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false});
    let (text, optional) = (json!({"type": "string"}), json!({"type": ["string", "null"]}));
    let oauth = json!({
        "token_url": text, "authorize_url": optional, "revoke_url": optional,
        "client_id": text, "client_secret": optional, "secret_in_form": {"type": "boolean"},
        "scopes": {"type": ["array", "string"], "items": text},
        "parameters": {"type": "object", "additionalProperties": text},
    });
    let ways = [
        ("bearer", text.clone()),
        ("basic", closed(&["username", "password"], json!({"username": text, "password": text}))),
        ("header", closed(&["name", "value"], json!({"name": text, "value": text}))),
        ("oauth", closed(&["token_url", "client_id"], oauth)),
    ];
    let ways = ways.into_iter().map(|(name, way)| closed(&[name], json!({name: way})));
    schemas["Target"]["properties"]["auth"]["oneOf"] = ways.chain([json!({"type": "null"})]).collect();
    schemas["Retention"]["additionalProperties"] = false.into();
}

fn widen_inputs(schemas: &mut Value) {
    for (pointer, other) in OTHER_TYPES {
        let types = &mut schemas.pointer_mut(pointer).expect("the schema is there")["type"];
        *types = types
            .as_array()
            .cloned()
            .unwrap_or_else(|| vec![types.clone()])
            .into_iter()
            .chain([other.into()])
            .collect();
    }
    for pointer in ONE_OR_SEVERAL {
        let list = schemas.pointer_mut(pointer).expect("the schema is there");
        let types = list.as_object_mut().and_then(|list| list.remove("type"));
        list["anyOf"] = json!([{"type": types}, list["items"]]);
    }
    for name in SETTINGS {
        SHOWN_ONLY.iter().for_each(|shown| schemas[name]["properties"][shown] = json!({"readOnly": true}));
    }
}
