-- Requests for wrk. Arguments: the kind of load, then its own arguments.
-- Prints one line of JSON when the run ends.

local loads = {}

-- GETs the paths listed in a file, at random.
function loads.get(list)
  local requests = {}
  for path in io.lines(list) do
    requests[#requests + 1] = wrk.format("GET", path)
  end
  return function()
    return requests[math.random(#requests)]
  end
end

-- POSTs a file with its marker replaced by a number that rises from `first`, so no two are alike.
function loads.post(template, first)
  local body = assert(io.open(template, "rb")):read("*a")
  local marker = string.rep("#", 12)
  local request = wrk.format("POST", nil, nil, body)
  local from, to = request:find(marker, 1, true)
  local before, after = request:sub(1, from - 1), request:sub(to + 1)
  local number = tonumber(first)
  return function()
    number = number + 1
    return before .. string.format("%012d", number) .. after
  end
end

local next_request

function init(args)
  next_request = loads[args[1]](args[2], args[3])
end

function request()
  return next_request()
end

function done(summary)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "bytes": %.0f, "refused": %d, "broken": %d}',
    summary.requests, summary.duration / 1e6, summary.bytes, errors.status,
    errors.connect + errors.read + errors.write + errors.timeout))
end
