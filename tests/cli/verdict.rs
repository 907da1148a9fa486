//! Every reference is carried, excused, a gap or a doubt, and every command says the same.
