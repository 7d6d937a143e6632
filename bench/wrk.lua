-- Sends a file's requests in rotation. They are built beforehand, since wrk shares the cores with the server.
-- Arguments: the file, with a zero byte after each request, and optionally the seconds and the number of
-- requests after either of which to settle, or else `rate` and the requests a second to keep to.

local ffi = require('ffi')
ffi.cdef('typedef struct { long s, ns; } timespec; int clock_gettime(int, timespec *);')

local requests, thread, clock = {}, nil, ffi.new('timespec')
local granted, started = 0, nil
built, answered, failed, fallback = 0, 0, 0, 0 -- global, for `thread:get`

local function now()
  ffi.C.clock_gettime(0, clock)
  return tonumber(clock.s) + tonumber(clock.ns) / 1e9
end

function setup(only) thread = only end

function init(args)
  for each in io.open(args[1], 'rb'):read('*a'):gmatch('(%Z+)%z') do requests[#requests + 1] = each end
  if args[2] == 'rate' then
    delay = function()
      started, granted = started or now(), granted + 1
      return math.max(0, 1000 * (started + granted / tonumber(args[3]) - now()))
    end
  elseif args[2] then
    -- wrk would drop the requests in flight at the end, and nobody would know which of them took effect.
    delay = function()
      started = started or now()
      if now() - started < tonumber(args[2]) and granted < (tonumber(args[3]) or math.huge) then
        granted = granted + 1
        return 0
      end
      if answered == granted then
        print(string.format('[%f,%d,%d,%d,%d,null,null]', now() - started, built, answered, failed, fallback))
        os.exit(0)
      end
      return 1e9
    end
  end
end

function request()
  built = built + 1
  return requests[(built - 1) % #requests + 1]
end

function response(status, _, body)
  answered = answered + 1
  if status >= 300 then
    failed = failed + 1
  elseif body:find('fallback"', 1, true) then
    fallback = fallback + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  local lost = errors.connect + errors.read + errors.write
  print(string.format('[%f,%d,%d,%d,%d,%f,%f]', summary.duration / 1e6, thread:get('built'),
    thread:get('answered') + lost, thread:get('failed') + lost, thread:get('fallback'),
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
