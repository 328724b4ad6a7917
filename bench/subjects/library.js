// What Duktape is trained on: a lending library's day.
var state = 1;
function random(limit) {
    state = (state * 16807) % 2147483647;
    return state % limit;
}

function word() {
    var text = "";
    for (var n = 3 + random(6); n > 0; n--)
        text += String.fromCharCode(97 + random(26));
    return text;
}

function Book(id) {
    this.id = id;
    this.title = word() + " " + word();
    this.year = 1900 + random(120);
    this.loans = [];
}
Book.prototype.lend = function (reader, days) { this.loans.push({reader: reader, days: days}); };
Book.prototype.fines = function () {
    return this.loans.reduce(function (sum, loan) { return sum + Math.max(0, loan.days - 14) * 0.25; }, 0);
};

function distance(a, b) {
    var row = [], i, j;
    for (j = 0; j <= b.length; j++)
        row[j] = j;
    for (i = 1; i <= a.length; i++) {
        var diagonal = row[0]++;
        for (j = 1; j <= b.length; j++) {
            var above = row[j];
            row[j] = a.charCodeAt(i - 1) === b.charCodeAt(j - 1) ? diagonal : 1 + Math.min(diagonal, above, row[j - 1]);
            diagonal = above;
        }
    }
    return row[b.length];
}

function insert(node, book) {
    if (!node)
        return {book: book, left: null, right: null};
    if (book.title < node.book.title)
        node.left = insert(node.left, book);
    else
        node.right = insert(node.right, book);
    return node;
}

function height(node) { return node ? 1 + Math.max(height(node.left), height(node.right)) : 0; }

function round(number) {
    var books = [], index = {}, tree = null, sum = number, i;
    for (i = 0; i < 120; i++) {
        books.push(new Book(i));
        tree = insert(tree, books[i]);
    }
    for (i = 0; i < 300; i++)
        books[random(books.length)].lend("reader" + random(40), random(30));
    books.forEach(function (book) {
        book.title.split(" ").forEach(function (part) {
            var key = part.substring(0, 2);
            (index[key] = index[key] || []).push(book.id);
        });
        sum += book.fines() + (/[aeiou]{2}|^[a-f]\w+s/.test(book.title) ? 1 : 0);
    });
    for (var key in index)
        sum = (sum << 1 ^ index[key].length) & 0xffffff;
    books.sort(function (a, b) { return a.year - b.year || a.id - b.id; });
    for (i = 1; i < 16; i++)
        sum += distance(books[i - 1].title, books[i].title);
    var titles = JSON.parse(JSON.stringify(books.slice(0, 40))).map(function (book) { return book.title; });
    return sum + height(tree) + titles.join(", ").replace(/\s+/g, "_").toUpperCase().length;
}
