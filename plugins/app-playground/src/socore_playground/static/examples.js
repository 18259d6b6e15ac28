// Examples to start from. The page opens on the first.

const ORDER = `{
  "type": "object",
  "properties": {
    "name": {"type": "string", "x-quote": true},
    "items": {
      "type": "array",
      "items": {
        "type": "object",
        "properties": {
          "quantity": {"type": "integer", "x-quote": true},
          "product": {"type": "string", "x-quote": true}
        },
        "required": ["quantity", "product"]
      }
    },
    "city": {"type": "string", "x-quote": true},
    "deliver_by": {"type": "string", "format": "date"}
  },
  "required": ["name", "items", "city", "deliver_by"]
}`;

const BOUNDED = `{
  "type": "object",
  "properties": {
    "product": {"type": "string"},
    "quantity": {"type": "integer", "maximum": 100}
  },
  "required": ["product", "quantity"]
}`;

const RECEIPT = `{
  "type": "object",
  "properties": {
    "shop": {"type": "string", "maxLength": 40},
    "date": {"type": "string", "format": "date"},
    "total": {"type": "number"}
  },
  "required": ["shop", "date", "total"]
}`;

const QUERY = `root   ::= "SELECT " column " FROM staff WHERE " test ";"
test   ::= column " " ("=" | "<" | ">") " " [0-9]{1,6}
column ::= "name" | "age" | "salary"`;

const SETTINGS = {
  model: "",
  temperature: "0",
  maxTokens: "300",
  compare: false,
  schemaShown: "",
  onOverride: "",
};

export const EXAMPLES = [
  {
    title: "Order, with quotes",
    kind: "json",
    constraint: ORDER,
    instructions: "Copy the details of the order as JSON.",
    text:
      "Hello, this is Corner Kitchen. Please send us:\n\n3 Copper Kettles\n12 Linen Napkins\n\n" +
      "Deliver to our shop in Lisbon by 14 March 2027.",
  },
  {
    title: "A value that does not fit",
    kind: "json",
    constraint: BOUNDED,
    instructions: "Copy the details of the order as JSON.",
    text: "Please send 250 napkins.",
  },
  {
    title: "Receipt, from an image",
    kind: "json",
    constraint: RECEIPT,
    instructions: "",
    text: "Give the shop, the date and the total of this receipt as JSON.",
    printed: ["CORNER KITCHEN", "2027-03-14", "", "Kettle   42.00", "Napkins  18.50", "", "TOTAL    60.50"],
  },
  {
    title: "Time of day, by regex",
    kind: "regex",
    constraint: "([01][0-9]|2[0-3]):[0-5][0-9]",
    instructions: "When does the flight land? Answer with the time alone, as HH:MM.",
    text: "We land in Lisbon at 18:40 on flight TP1357, so keep dinner warm.",
  },
  {
    title: "Sentiment, by choices",
    kind: "choice",
    constraint: "positive\nnegative\nneutral",
    instructions: "Is this review positive, negative or neutral? Answer with one word.",
    text: "The kettle leaked on the first day, and nobody answers my emails.",
  },
  {
    title: "SQL, by grammar",
    kind: "grammar",
    constraint: QUERY,
    instructions: "Write one SQL query on the table staff(name, age, salary).",
    text: "What are the names of those who are older than 40?",
  },
];

/** Return `work` with the example in place of its source and of its constraint of that kind. */
export function withExample(work, { kind, constraint, instructions, text, printed }) {
  const images = printed ? [{ name: "receipt.png", url: picture(printed) }] : [];
  const constraints = { ...work.constraints, [kind]: constraint };
  return { ...work, kind, constraints, instructions, text, images };
}

export function firstWork() {
  const constraints = Object.fromEntries(EXAMPLES.toReversed().map((one) => [one.kind, one.constraint]));
  return withExample({ ...SETTINGS, constraints }, EXAMPLES[0]);
}

function picture(lines) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 384, height: 384 });
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#fdfcf7";
  pen.fillRect(0, 0, canvas.width, canvas.height);
  Object.assign(pen, { fillStyle: "#111", font: "bold 34px monospace" });
  lines.forEach((line, index) => pen.fillText(line, 48, 66 + index * 46));
  return canvas.toDataURL("image/png");
}
