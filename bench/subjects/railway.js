// What Duktape is timed on: planning trips on a railway.
var seed = 7;
function draw(limit) {
    seed ^= seed << 13;
    seed ^= seed >>> 17;
    seed ^= seed << 5;
    return (seed >>> 0) % limit;
}

var SYLLABLES = ["bar", "ton", "wick", "ley", "ford", "ham", "mill", "stoke", "ash", "by"];

function Station(number) {
    this.name = SYLLABLES[draw(10)] + SYLLABLES[draw(10)] + "-" + number;
    this.x = draw(1000) / 10;
    this.y = draw(1000) / 10;
    this.lines = [];
}
Station.prototype.connect = function (other) {
    var dx = this.x - other.x, dy = this.y - other.y;
    this.lines.push({to: other, minutes: Math.floor(Math.sqrt(dx * dx + dy * dy)) + 1});
};

function Queue() { this.items = []; }
Queue.prototype.add = function (item) {
    var items = this.items, at = items.length;
    for (; at > 0 && items[(at - 1) >> 1].time > item.time; at = (at - 1) >> 1)
        items[at] = items[(at - 1) >> 1];
    items[at] = item;
};
Queue.prototype.take = function () {
    var items = this.items, first = items[0], last = items.pop(), at = 0, child;
    while ((child = 2 * at + 1) < items.length) {
        if (child + 1 < items.length && items[child + 1].time < items[child].time)
            child++;
        if (items[child].time >= last.time)
            break;
        items[at] = items[child];
        at = child;
    }
    if (items.length)
        items[at] = last;
    return first;
};

function plan(start) {
    var best = {}, queue = new Queue();
    queue.add({station: start, time: 0, from: null});
    while (queue.items.length) {
        var stop = queue.take();
        if (best[stop.station.name])
            continue;
        best[stop.station.name] = stop;
        stop.station.lines.forEach(function (line) {
            queue.add({station: line.to, time: stop.time + line.minutes, from: stop});
        });
    }
    return best;
}

function describe(stop) { return stop.from ? describe(stop.from) + " > " + stop.station.name : stop.station.name; }

function round(number) {
    var stations = [], total = number, i;
    for (i = 0; i < 90; i++)
        stations.push(new Station(i));
    for (i = 0; i < 270; i++)
        stations[i % 90].connect(stations[draw(90)]);
    var best = plan(stations[0]);
    var trips = Object.keys(best).map(function (name) { return {route: describe(best[name]), time: best[name].time}; });
    trips.sort(function (a, b) { return b.time - a.time || (a.route < b.route ? -1 : 1); });
    JSON.parse(JSON.stringify(trips)).forEach(function (trip) {
        var last = /(\w+)-(\d+)$/.exec(trip.route);
        for (var at = 0; at < last[1].length; at++)
            total = (total * 33 + last[1].charCodeAt(at)) % 1000003;
        total += Number(last[2]) + trip.route.split(" > ").length + trip.time;
    });
    return total;
}
