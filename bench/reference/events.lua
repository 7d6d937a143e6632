#!lua name=events
-- In the record, so all that a call did is on disk before its reply. A subject is p:POST or a:AUTHOR.
--   events                 stream  each event as it came
--   seen:VIEWER:EVENT_ID   string  for as long as a repeat is recognised
--   once:DAY:POST:MEASURE  set     the viewers who have been counted
--   counts:SUBJECT         hash    by HOUR:MEASURE
--   reach:DAY:SUBJECT      HLL

local REMEMBER_S, ONCE_S = '7800', '172800'

-- One call takes a whole batch, which spares the client packing and Redis parsing nine commands an event.
redis.register_function('count_events', function(_, arguments)
  local call, client, expiring = redis.call, arguments[1], {}

  local function add(post, author, field)
    call('HINCRBY', 'counts:p:' .. post, field, '1')
    call('HINCRBY', 'counts:a:' .. author, field, '1')
  end

  for _, event in ipairs(cmsgpack.unpack(arguments[2])) do
    local viewer, id, raw, measure, post, author, day, hour = unpack(event)
    if call('SET', 'seen:' .. viewer .. ':' .. id, '1', 'NX', 'EX', REMEMBER_S) then
      call('XADD', 'events', '*', 'viewer', viewer, 'client', client, 'event', raw)
      if measure then
        local once, viewed = 'once:' .. day .. ':' .. post .. ':' .. measure, measure == 'impressions'
        if viewed then add(post, author, hour .. ':views') end
        if call('SADD', once, viewer) == 1 then
          expiring[once] = true
          add(post, author, hour .. ':' .. measure)
          if viewed then
            call('PFADD', 'reach:' .. day .. ':p:' .. post, viewer)
            call('PFADD', 'reach:' .. day .. ':a:' .. author, viewer)
          end
        end
      end
    end
  end
  for once in pairs(expiring) do call('EXPIRE', once, ONCE_S, 'NX') end
end)
