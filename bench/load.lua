-- Makes wrk post prepared requests in turn, and report as JSON.
-- Arguments: a file of requests, each ended by a zero byte and with {id} for its delivery id; twelve hex digits
-- that no other run has; the most requests to send; "fresh" for a new id each time, or "repeated".
-- luacheck: std luajit, globals init request done, read globals wrk

local prepared, count, run, limit, is_fresh = {}, 0, nil, nil, nil

function init(arguments)
  local file = assert(io.open(arguments[1], "rb"))
  for before, after in file:read("*a"):gmatch("(.-){id}(%Z*)%z") do
    table.insert(prepared, { before = before, after = after })
  end
  file:close()
  run = arguments[2]:gsub("....", "%0-", 2)
  limit, is_fresh = tonumber(arguments[3]), arguments[4] == "fresh"
  math.randomseed(tonumber(arguments[2], 16))
end

function request()
  count = count + 1
  if count > limit then
    wrk.thread:stop()
  end
  local turn = count % #prepared + 1
  -- The run and the count make an id unique. Its random start spreads ids over an index, as real ones are.
  local id = is_fresh and ("%08x-%04x-%s%08x"):format(math.random(0xfffffff) * 16, math.random(0xffff), run, count)
    or ("%08x-0000-%s00000000"):format(turn, run)
  return prepared[turn].before .. id .. prepared[turn].after
end

function done(totals, microseconds)
  local errors = totals.errors
  io.write(('{"answered":%d,"refused":%d,"broken":%d,"seconds":%f,"fastest_ms":%f,"p50_ms":%f,"p99_ms":%f}\n'):format(
    totals.requests,
    errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    totals.duration / 1e6,
    microseconds.min / 1000,
    microseconds:percentile(50) / 1000,
    microseconds:percentile(99) / 1000
  ))
end
