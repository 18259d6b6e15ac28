type: array
maxItems: 2
items: {type: object, properties: {city: {type: string}}, required: [city]}
