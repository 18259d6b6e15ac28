type: object
properties: {city: {type: string}, mood: {type: string}}
required: [city, mood]
